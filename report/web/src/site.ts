// A source line, and the stack behind it.

import type { Frame, Place, Report, Site } from "./data";
import { type Child, button, h, set } from "./dom";
import { capitalised, baseName, count, listSome, place } from "./format";
import { libraryOf, runsOf } from "./frames";

export function framesOf(report: Report, stack: number[]): Frame[] {
  const frames = stack.flatMap((index) => report.frames[index] ?? []);
  // Code from "<string>" is the user's under python -c. Under a line of theirs, a library made it.
  const isGenerated = (frame: Frame) => frame.file.startsWith("<");
  if (!frames.some((frame) => frame.user && !isGenerated(frame))) return frames;
  return frames.map((frame) => (isGenerated(frame) ? { ...frame, user: false } : frame));
}

export function whereIs(frame: Frame): string {
  return `${frame.file || frame.module}${frame.line > 0 ? `:${frame.line}` : ""}${frame.inlined ? " (inlined)" : ""}`;
}

/** Why a function reads "0x1a2b", if it does. */
export function whyUnnamed(report: Report, name: string, module: string): string {
  if (!/^0x[\da-f]+$/.test(name)) return "";
  return report.missing_modules.includes(module)
    ? `Only an address, because ${baseName(module)} was changed or moved after the run.`
    : `Only an address, because ${baseName(module)} has no symbol for it.`;
}

function frameItem(report: Report, frame: Frame, site: Site): HTMLElement {
  const isBlamed = frame.file === site.file && frame.line === site.line && frame.line > 0;
  const source = isBlamed ? site.source : frame.user && frame.source;
  return h(
    "li",
    `frame${frame.user ? " user" : ""}${isBlamed ? " blamed" : ""}`,
    h("b", "", frame.function || "?"),
    h("span", "hint", whereIs(frame)),
    h("span", "hint", whyUnnamed(report, frame.function, frame.module)),
    source && h("code", "source", source),
  );
}

function stackList(report: Report, site: Site): HTMLElement {
  const runs = runsOf(framesOf(report, site.stack));
  const items = runs.map((run) => {
    const frames = run.map((frame) => frameItem(report, frame, site));
    if (run[0]?.user || runs.length === 1) return frames;
    const libraries = listSome([...new Set(run.map(libraryOf))], 4);
    const summary = h("summary", "", `${count(run.length, "frame")} in ${libraries}`);
    return h("li", "", h("details", "", summary, h("ol", "", frames)));
  });
  return h("ol", "stack", items);
}

export function showStack(report: Report, site: Site): void {
  const title = `${site.role ? `${capitalised(site.role)}: ` : ""}${place(site)}`;
  const dialog = set(h("dialog"), { "aria-label": `Stack. ${title}` });
  dialog.append(
    h(
      "div",
      "",
      h(
        "header",
        "",
        h("h3", "", title),
        button("", "Close", () => dialog.close()),
      ),
      h("p", "hint", site.stack.length > 0 ? "The innermost call comes first." : "No stack was recorded."),
      stackList(report, site),
    ),
  );
  dialog.addEventListener("click", (event) => {
    if (event.target === dialog) dialog.close();
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/** "scope load › weights; labelled embedding" */
export function declared({ scopes = [], labels = [] }: Place): string {
  const parts = [
    scopes.length > 0 && `scope ${scopes.join(" › ")}`,
    labels.length > 0 && `labelled ${labels.join(", ")}`,
  ];
  return parts.filter(Boolean).join("; ");
}

/** The colour of a side of a copy, the same in every part of a finding. `redundant` is the side to drop. */
export function sideStyle(role: string, redundant: string): string {
  if (role !== "copy" && role !== "original") return "";
  return role === redundant ? "redundant" : "needed";
}

export function roleView(role: string, redundant: string): Child {
  return role && h("span", `role ${sideStyle(role, redundant)}`, role);
}

export function placeView(site: Place, extra: Child = "", redundant = "copy"): HTMLElement {
  return h(
    "div",
    "site",
    h(
      "div",
      "where",
      roleView(site.role, redundant),
      set(h("code", "", place(site)), { title: site.file }),
      site.line > 0 && site.function && h("span", "hint", `in ${site.function}`),
      extra,
    ),
    site.source && h("code", "source", site.source),
    declared(site) && h("div", "hint", declared(site)),
  );
}

export function siteView(report: Report, site: Site, redundant?: string): HTMLElement {
  const open = button("link", "Stack", () => showStack(report, site));
  const link = site.stack.length > 0 && set(open, { "aria-label": `Stack of ${place(site)}` });
  const view = placeView(site, link, redundant);
  const why = whyUnnamed(report, site.function, site.file);
  if (why) view.append(h("div", "hint", why));
  return view;
}

/** "main() local history -> [3] -> Tensor", which may wrap at its arrows. */
export function pathView(path: string): HTMLElement {
  const steps = path.split(" -> ").map((step, i) => [i > 0 && h("span", "arrow", " → "), h("span", "", step)]);
  return h("code", "path", steps);
}
