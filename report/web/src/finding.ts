// One finding: what it is, its lines, the fix, the evidence, and its drawings.

import { paintAll } from "./canvas";
import type { BriefFinding, Finding, Report } from "./data";
import { type Child, button, figure, h, set } from "./dom";
import { commitText, copy, cutText, findingText, tensorsText } from "./finding_text";
import { flowView, redundantRole } from "./flow";
import { bytes, capitalised, count, listSome, place, whole } from "./format";
import { findingMeaning, kindName, levelMeaning } from "./glossary";
import { type Block, graphView } from "./graph";
import { pathView, roleView, showStack, siteView } from "./site";

const OPEN_AT_FIRST = 3;
const MOST_PIDS = 12;

export function levelBadge(finding: BriefFinding): HTMLElement {
  const classes = finding.level === "confirmed" ? "badge bad" : "badge";
  return set(h("span", classes, finding.level), { title: levelMeaning(finding.level) });
}

export function fixView(advice: string, ...more: Child[]): Child {
  return advice && h("div", "fix", h("h4", "", "Fix"), h("p", "", advice), more);
}

export function heldView(finding: BriefFinding, redundant: string): HTMLElement[] {
  return finding.holders.map((path, i) =>
    h("div", "held", roleView(finding.held_sides[i] ?? "", redundant), pathView(path)),
  );
}

function blockOf(report: Report, finding: Finding, name: string): Block {
  const site = finding.flow?.stages.find((stage) => stage.role === name)?.site ?? finding.sites[0];
  const isFault = (name !== "copy" && name !== "original") || name === redundantRole(finding);
  const stacked = isFault && finding.count > 1;
  const noun = /^\d+ ([a-z]+)/.exec(finding.detail)?.[1] ?? "blocks";
  const size = `${bytes(finding.bytes)}${stacked ? " in all" : ""}`;
  const title = name === "block" ? size : isFault ? `${name}: ${size}` : name;
  const lines = [title, stacked ? `× ${whole(finding.count)} ${noun}` : "", site ? place(site) : ""];
  return { lines: lines.filter(Boolean), stacked, isFault, open: site && (() => showStack(report, site)) };
}

function drawingView(report: Report, finding: Finding): Child {
  const drawing = finding.graph.edges.length > 0 ? finding.graph : finding.flow?.holders;
  if (!drawing?.edges.length) return null;
  return figure(
    finding.kind === "cycle" ? "The cycle" : "Who holds it",
    "Each arrow is a reference. Select a block of memory for its stack; drag to pan.",
    graphView(drawing, (name) => blockOf(report, finding, name)),
  );
}

function moreView(omitted: number, noun: string): HTMLElement[] {
  return omitted > 0 ? [h("div", "hint omitted", `and ${count(omitted, `more ${noun}`)}`)] : [];
}

function factsView(report: Report, finding: Finding): HTMLElement {
  const { omitted } = finding;
  const code = (text: string) => h("code", "path", text);
  const facts: [string, string | HTMLElement[]][] = [
    ["Held by", [...heldView(finding, redundantRole(finding)), ...moreView(omitted.holders, "reference")]],
    ["Files", [...finding.files.map(code), ...moreView(omitted.files, "file")]],
    ["Tensors", finding.tensors.length > 0 ? [code(tensorsText(finding))] : []],
    ["Device", finding.device],
    ["Ranks", finding.ranks.join(", ")],
    ["Processes", report.processes.length > 1 ? listSome(finding.pids.map(String), MOST_PIDS) : ""],
  ];
  const rows = facts.map(([term, value]) => value.length > 0 && [h("dt", "", term), h("dd", "", value)]);
  return h("dl", "facts", rows);
}

function copyButton(label: string, text: () => string): HTMLButtonElement {
  const element = button("", label, () => {
    void copy(text()).then((copied) => {
      element.textContent = copied ? "Copied" : "The browser refused";
      setTimeout(() => (element.textContent = label), 1500);
    });
  });
  return set(element, { "aria-live": "polite" });
}

function bodyView(report: Report, finding: Finding, id: string): HTMLElement {
  const sites = [
    finding.sites.map((site) => siteView(report, site, redundantRole(finding))),
    moreView(finding.omitted.sites, "line"),
  ];
  const cut = finding.cut && h("p", "cut", h("b", "", "✂ Cut "), pathView(cutText(finding)));
  const saving = finding.saving && h("p", "saving", h("b", "", "Saves "), finding.saving);
  const evidence = finding.evidence && h("div", "evidence", h("h4", "", "Evidence"), capitalised(finding.evidence));
  const commit =
    finding.view_commit > 0 && h("div", "evidence", h("h4", "", "Commit charge"), capitalised(commitText(finding)));
  return h(
    "div",
    "body",
    h("p", "meaning", findingMeaning(finding)),
    h("div", "columns", h("div", "", sites), h("div", "", fixView(finding.advice, cut, saving), evidence, commit)),
    finding.flow && flowView(report, finding.flow, redundantRole(finding)),
    drawingView(report, finding),
    factsView(report, finding),
    h(
      "div",
      "actions",
      copyButton("Copy as text", () => findingText(finding)),
      copyButton("Copy link", () => new URL(`#${id}`, location.href).href),
    ),
  );
}

export function findingView(report: Report, finding: Finding, index: number): HTMLElement {
  const id = `finding-${index + 1}`;
  const site = finding.sites[0];
  const summary = h(
    "summary",
    "",
    h("h3", "", h("span", "size", bytes(finding.bytes)), " ", kindName(finding.kind)),
    levelBadge(finding),
    h("span", "hint", finding.circumstances || count(finding.count, "block")),
    site && h("code", "", place(site)),
  );
  const details = h("details", "", summary);
  // A run may have hundreds of findings, so a body is built when it is first opened.
  const build = () => {
    if (details.childElementCount === 1) details.append(bodyView(report, finding, id));
  };
  details.open = index < OPEN_AT_FIRST;
  if (details.open) build();
  details.addEventListener("toggle", () => {
    build();
    paintAll();
  });
  const link = set(h("a", "number", String(index + 1)), {
    href: `#${id}`,
    "aria-label": `Link to finding ${index + 1}`,
  });
  return set(h("article", "card finding", link, details), { id });
}
