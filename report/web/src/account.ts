// The rows of the account. They add up to the peak, and each unfolds into its holders, parts and lines.

import type { AccountRow, Device, Report } from "./data";
import { type Child, button, fill, h, set } from "./dom";
import { bytes, capitalised, count, percent, place, processCount, seconds, sum } from "./format";
import { memoryName, sortMeaning } from "./glossary";
import { type Matcher, searchBox } from "./search";
import { pathView, showStack, siteView } from "./site";

const ROWS_AT_FIRST = 8;

/** A GPU has a peak of its own. */
export function hostRows(report: Report): AccountRow[] {
  return report.account.filter((row) => row.memory !== "device");
}

export function deviceRows(report: Report, { name, host }: Device): AccountRow[] {
  return report.account.filter((row) => row.device === name && row.host === host);
}

function holdersView(report: Report, row: AccountRow): Child {
  const same = report.holders.find(({ holders, memory }) => holders[0] === row.holders[0] && memory === row.memory);
  const freed = row.what === "blocks" && same?.bytes === row.bytes ? same.freed_by_dropping : 0;
  const when = row.holders_seconds;
  const moment = row.memory === "device" ? "that moment" : `the peak (${seconds(report.peak_seconds)})`;
  return (
    row.holders.length > 0 && [
      h("dt", "", "Held by"),
      h(
        "dd",
        "",
        row.holders.map(pathView),
        freed > 0 && h("div", "hint", `Dropping that variable frees ${bytes(freed)}.`),
        when !== null && h("div", "hint", `As seen at ${seconds(when)}, and not at ${moment}.`),
      ),
    ]
  );
}

function partsView(row: AccountRow): Child {
  const rest = row.bytes - sum(row.parts.map((part) => part.bytes));
  const item = (size: number, name: Child) => h("li", "", h("span", "amount", bytes(size)), name);
  const items = [
    row.parts.map((part) => item(part.bytes, h("code", "", part.name))),
    rest > row.bytes / 100 && item(rest, h("span", "hint", "the rest")),
  ];
  return row.parts.length > 0 && [h("dt", "", "Of which"), h("dd", "", h("ul", "parts", items))];
}

function bodyView(report: Report, row: AccountRow): HTMLElement {
  const notes = [
    row.memory !== "device" && `${sortMeaning(row.what)}.`,
    row.count > 0 && ` ${count(row.count, row.what === "objects" ? "object" : "block")}.`,
    row.imported && " Allocated during an import.",
    row.estimated && " The figures are estimates.",
  ];
  const sites = row.sites.map((site) => siteView(report, { ...site, role: "" }));
  return h(
    "div",
    "row-body",
    h("p", "hint", notes),
    h(
      "dl",
      "facts",
      row.what === "file" && row.name && [h("dt", "", "File"), h("dd", "", h("code", "", row.name))],
      holdersView(report, row),
      partsView(row),
      sites.length > 0 && [h("dt", "", row.what === "pool" ? "Grew under" : "Allocated at"), h("dd", "", sites)],
    ),
  );
}

/** What tells a row from others of its title: who holds it, or else the line that made it. */
function whereabouts(row: AccountRow): Child {
  if (row.imported) return null;
  const [holder, site] = [row.holders[0], row.sites[0]];
  // For a role, the path to one tensor of many says no more than its start.
  const path = holder && pathView(row.role ? holder.replace(/ -> .*/, "") : holder);
  return [path ?? (site?.source && h("code", "path", site.source)), site && h("code", "place hint", place(site))];
}

function rowView(report: Report, row: AccountRow, total: number): HTMLElement {
  const tags = [
    processCount(report) > 1 && row.process,
    (row.memory === "shared" || row.memory === "pinned") && memoryName(row.memory).toLowerCase(),
    row.holders.length > 0 && row.holders_seconds !== null && `holders seen at ${seconds(row.holders_seconds)}`,
  ];
  const summary = h(
    "summary",
    "",
    h("b", "amount", row.estimated && set(h("span", "hint", "≈ "), { title: "An estimate" }), bytes(row.bytes)),
    h("span", "amount share hint", percent(row.bytes, total)),
    h("i", `swatch sort-${row.what}`),
    h(
      "span",
      "what",
      h("span", "", row.what === "whoholds" ? row.title : capitalised(row.title)),
      tags.map((tag) => tag && h("span", "tag", tag)),
      whereabouts(row),
    ),
  );
  return h("details", "row", summary, bodyView(report, row));
}

export function momentView(report: Report): Child {
  const site = report.peak_site;
  if (!site) return null;
  const link = button("link", place(site), () => showStack(report, site));
  return h("span", "hint", "when the peak was measured, in ", set(link, { title: "Show the stack" }));
}

export function accountView(report: Report, account: AccountRow[], moment?: Child): Child {
  const whole = sum(account.map((row) => row.bytes));
  const rows = account.map((row) => ({ size: row.bytes, element: rowView(report, row, whole) }));
  const footer = h("p", "rest hint");
  // Folding one row away would save no room.
  let most = rows.length > ROWS_AT_FIRST + 1 ? ROWS_AT_FIRST : Infinity;

  function show(matches?: Matcher): void {
    const shown = rows.filter(({ element }, i) => (matches ? matches(element.textContent) : i < most));
    for (const row of rows) row.element.hidden = !shown.includes(row);
    const hidden = rows.filter((row) => row.element.hidden);
    const total = (some: typeof rows) => bytes(sum(some.map((row) => row.size)));
    if (matches) {
      fill(footer, shown.length > 0 ? `${total(shown)} in ${count(shown.length, "matching row")}` : "No row matches.");
      return;
    }
    const more = button("link", `and ${count(hidden.length, "more row")}`, () => {
      most = Infinity;
      show();
      hidden[0]?.element.querySelector("summary")?.focus();
    });
    fill(footer, hidden.length > 0 && [h("b", "amount", total(hidden)), more]);
  }

  show();
  return (
    rows.length > 0 &&
    h(
      "div",
      "account",
      h("div", "controls", h("h4", "", "Where it was"), moment, rows.length > most && searchBox("Search rows", show)),
      rows.map((row) => row.element),
      footer,
    )
  );
}
