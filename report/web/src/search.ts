// Searching goes by the text as it is shown, whatever its case, its spaces and its kind of arrow.

import { h, set } from "./dom";

export type Matcher = (text: string) => boolean;

const plain = (text: string): string => text.toLowerCase().replace(/\s+/g, "").replaceAll("->", "→");

function matcher(term: string): Matcher | undefined {
  const sought = plain(term);
  return sought ? (text) => plain(text).includes(sought) : undefined;
}

/** An empty box gives no matcher. */
export function searchBox(label: string, onInput: (matches: Matcher | undefined) => void): HTMLInputElement {
  const input = set(h("input"), { type: "search", placeholder: label, "aria-label": label });
  input.addEventListener("input", () => onInput(matcher(input.value)));
  return input;
}
