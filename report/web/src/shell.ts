// What every page has: the bar with its links, the theme, and the sections.

import { paintAll } from "./canvas";
import { type Child, button, h, set } from "./dom";

export interface Section {
  id: string;
  /** In the bar. */
  name: string;
  content: Child;
}

export function heading(title: Child, hint: Child = ""): Child {
  return h("header", "heading", h("h2", "", title), hint && h("p", "hint", hint));
}

function themeButton(): HTMLButtonElement {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const element = button("plain", "", () => apply(root.dataset.theme !== "dark"));
  function apply(dark: boolean) {
    root.dataset.theme = dark ? "dark" : "light";
    element.textContent = dark ? "Light" : "Dark";
    set(element, { "aria-label": `Use the ${dark ? "light" : "dark"} theme` });
    paintAll(true);
  }
  system.addEventListener("change", () => apply(system.matches));
  apply(system.matches);
  return element;
}

function followLink(): void {
  const target = document.getElementById(location.hash.slice(1));
  const details = target?.querySelector(":scope > details");
  if (details instanceof HTMLDetailsElement) details.open = true;
  target?.scrollIntoView();
}

/** Sections without content are left out. */
export function showPage(subject: Child, all: Section[], generator: string): void {
  const sections = all.filter((section) => section.content);
  const links = sections.map(({ id, name }) => set(h("a", "", name), { href: `#${id}` }));
  document.getElementById("plain")?.replaceWith(
    h("header", "top", h("div", "", h("h1", "", "whoholds"), h("nav", "", links), themeButton())),
    h(
      "main",
      "",
      h("p", "subject", subject),
      sections.map(({ id, content }) => set(h("section", "", content), { id })),
      h("footer", "hint", `Written by ${generator}. This file is complete, and loads nothing.`),
    ),
  );
  paintAll();
  followLink();
  addEventListener("resize", () => paintAll());
  addEventListener("hashchange", followLink);
}
