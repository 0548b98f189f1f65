// A finding as plain text, for a bug report, and the way to the clipboard.

import type { Finding } from "./data";
import { h } from "./dom";
import { bytes, listSome, place } from "./format";

export function cutText(finding: Finding): string {
  return finding.cut && finding.freed_by_cut > 0
    ? `${finding.cut}, which frees ${bytes(finding.freed_by_cut)}`
    : finding.cut;
}

export function commitText(finding: Finding): string {
  return finding.view_commit > 0
    ? `the copy-on-write view is charged ${bytes(finding.view_commit)} on top of the copy`
    : "";
}

export function tensorsText(finding: Finding): string {
  return listSome(finding.tensors, Infinity, finding.omitted.tensors);
}

export function findingText(finding: Finding): string {
  const more = (omitted: number) => ["", omitted > 0 ? `and ${omitted} more` : ""];
  const side = (i: number) => (finding.held_sides[i] ? ` (the ${finding.held_sides[i]})` : "");
  const rows = [
    ...finding.sites.map((site) => [site.role, `${place(site)}  ${site.source}`.trim()]),
    more(finding.omitted.sites),
    ...finding.holders.map((path, i) => ["held by", path + side(i)]),
    more(finding.omitted.holders),
    ["cut", cutText(finding)],
    ...finding.files.map((path) => ["file", path]),
    more(finding.omitted.files),
    ["commit", commitText(finding)],
    ["tensors", tensorsText(finding)],
    ["ranks", finding.ranks.join(", ")],
    [finding.level, finding.evidence],
    ["fix", finding.advice],
    ["saves", finding.saving],
  ];
  const lines = rows.flatMap(([label = "", text]) => (text ? `   ${label.padEnd(9)} ${text}` : []));
  const headline = `${finding.kind.replaceAll("_", " ")}  ${bytes(finding.bytes)}  ${finding.circumstances}`;
  return `${[headline.trim(), ...lines].join("\n")}\n`;
}

/** Whether it worked. */
export async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served over plain HTTP, as from a cluster, has no clipboard object.
    const area = document.body.appendChild(h("textarea", "offstage", text));
    area.select();
    // eslint-disable-next-line @typescript-eslint/no-deprecated
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}
