// The page of `whoholds diff`.

import { type Change, type Diff, KINDS, type Paired } from "./data";
import { type Child, h, set } from "./dom";
import { fixView, heldView, levelBadge } from "./finding";
import { bytes, count, percent, place, signedBytes, whole } from "./format";
import { kindName, memoryName } from "./glossary";
import { barView, hostParts } from "./peak";
import { heading, showPage } from "./shell";
import { placeView } from "./site";
import { type Column, sizeColumn, tableView } from "./table";
import { USAGE_HINTS } from "./tables";

const ROWS_AT_FIRST = 8;

const STATUSES: Record<string, [sign: string, style: string]> = {
  fixed: ["✓", "good"],
  new: ["+", "bad"],
  grown: ["▲", "bad"],
  shrunk: ["▼", "good"],
  unchanged: ["=", ""],
};

function peakView(diff: Diff): Child {
  const full = Math.max(diff.before.peak.total, diff.after.peak.total);
  const rows = (["before", "after"] as const).map((side) => [
    h("span", "hint", side),
    barView(hostParts(diff[side].peak), full),
    h("b", "", bytes(diff[side].peak.total)),
  ]);
  const key = (fill: string, name: string, before: number, after: number) =>
    before + after > 0 &&
    h(
      "li",
      "",
      h("i", `swatch ${fill}`),
      h("b", "", `${name} ${signedBytes(after - before)}`),
      h("span", "hint", `${bytes(before)} → ${bytes(after)}`),
    );
  const keys = [
    KINDS.map((kind) => key(kind, memoryName(kind), diff.before.peak[kind], diff.after.peak[kind])),
    diff.devices.map(({ before, after }) =>
      key("device", (after ?? before)?.name ?? "", before?.peak ?? 0, after?.peak ?? 0),
    ),
  ];
  const share = percent(Math.abs(diff.peak_change), diff.before.peak.total);
  return [
    diff.caveats.map((caveat) => h("p", "card alarm", caveat)),
    h(
      "div",
      "card peak",
      h(
        "div",
        "breakdown",
        h(
          "div",
          "",
          h("h2", "", h("span", "label", "Peak in RAM"), " ", h("span", "total", signedBytes(diff.peak_change))),
          h("p", "hint", `${share} ${diff.peak_change < 0 ? "lower" : "higher"}`),
          diff.predicted_saving > 0 &&
            h("p", "hint", `The fixes were predicted to save ${bytes(diff.predicted_saving)}`),
        ),
        h("div", "", h("div", "versus", rows), h("ul", "keys", keys)),
      ),
    ),
  ];
}

function accountView(diff: Diff): Child {
  type Row = Diff["account"][number];
  const change = (row: Row) => row.after - row.before;
  const style = (row: Row) => (change(row) === 0 ? "" : change(row) > 0 ? "bad" : "good");
  const least = Math.max(diff.before.peak.total, diff.after.peak.total) / 100;
  const notable = diff.account.filter((row) => Math.abs(change(row)) > least).length;
  const columns: Column<Row>[] = [
    { title: "What", wide: true, value: (row) => row.title.replaceAll(" -> ", " → ") },
    sizeColumn("Before", (row) => row.before),
    sizeColumn("After", (row) => row.after),
    { title: "Change", value: change, cell: (row) => h("span", `badge ${style(row)}`, signedBytes(change(row))) },
  ];
  return (
    diff.account.length > 0 && [
      heading("What changed", "Where the memory was at each run's peak, with the largest change first."),
      tableView("changes", columns, diff.account, Math.min(notable || 1, ROWS_AT_FIRST)),
    ]
  );
}

function changeView({ status, before, after }: Change, index: number): Child {
  const finding = after ?? before;
  if (!finding) return null;
  const [sign, style] = STATUSES[status] ?? ["", ""];
  const size =
    before && after && status !== "unchanged" ? `${bytes(before.bytes)} → ${bytes(after.bytes)}` : bytes(finding.bytes);
  const sites = finding.sites.map((site, i) => {
    const was = after && before?.sites[i];
    const moved = was?.role === site.role && place(was) !== place(site) && h("span", "hint", `(was ${place(was)})`);
    return placeView(site, moved);
  });
  const summary = h(
    "summary",
    "",
    h("span", `badge ${style}`, `${sign} ${status}`),
    h("h3", "", h("span", "", size), " ", kindName(finding.kind)),
    finding.level !== "confirmed" && levelBadge(finding),
    h("span", "hint", finding.detail),
    finding.sites[0] && h("code", "", place(finding.sites[0])),
  );
  const side = [
    after && fixView(finding.advice),
    finding.holders.length > 0 &&
      h("div", "evidence", h("h4", "", after ? "Held by" : "Was held by"), heldView(finding, "copy")),
  ];
  const details = h(
    "details",
    "",
    summary,
    h("div", "body", h("div", "columns", h("div", "", sites), h("div", "", side))),
  );
  details.open = status !== "unchanged";
  return set(h("article", "card finding change", details), { id: `finding-${index + 1}` });
}

function findingsView(diff: Diff): Child {
  const counts = Object.keys(STATUSES).flatMap((status) => {
    const number = diff.changes.filter((change) => change.status === status).length;
    return number > 0 ? `${number} ${status}` : [];
  });
  if (counts.length === 0) return heading("No findings in either run");
  return [heading(`${count(diff.changes.length, "finding")}: ${counts.join(", ")}`), diff.changes.map(changeView)];
}

/** "2 → 4", sorted by the larger side. */
function pairColumn<T>(title: string, value: (side: T) => number, show = bytes, hint?: string): Column<Paired<T>> {
  const text = (side: T | null) => (side ? show(value(side)) : "–");
  return {
    title,
    hint,
    value: ({ before, after }) => Math.max(before ? value(before) : 0, after ? value(after) : 0),
    cell: ({ before, after }) => [h("span", "hint", `${text(before)} → `), h("b", "", text(after))],
  };
}

function processesView(diff: Diff): Child {
  const columns: Column<Diff["processes"][number]>[] = [
    { title: "Process", wide: true, value: ({ before, after }) => (after ?? before)?.label ?? "" },
    pairColumn("At once", (group) => group.count, whole),
    pairColumn("RSS each", (group) => group.rss, bytes, USAGE_HINTS.rss),
    pairColumn("USS each", (group) => group.uss, bytes, USAGE_HINTS.uss),
    pairColumn("PSS each", (group) => group.pss, bytes, USAGE_HINTS.pss),
  ];
  const cost = diff.process_cost;
  return [
    heading("Processes", cost && `One more ${cost.label} changes the peak by ${signedBytes(cost.bytes)}.`),
    tableView("processes", columns, diff.processes),
  ];
}

function filesView(diff: Diff): Child {
  const columns: Column<Diff["files"][number]>[] = [
    { title: "File", wide: true, value: (file) => file.name },
    {
      title: "Access",
      value: ({ before, after }) => [...new Set([before?.access ?? "–", after?.access ?? "–"])].join(" → "),
    },
    pairColumn("Mapped", (file) => file.mapped),
    pairColumn("Copied", (file) => file.copied),
    pairColumn(
      "Peak",
      (file) => file.peak_ratio,
      (ratio) => `${ratio.toFixed(2)}×`,
    ),
  ];
  return diff.files.length > 0 && [heading("Files"), tableView("files", columns, diff.files)];
}

export function showDiff(diff: Diff): void {
  showPage(
    [h("code", "", diff.before.name), "→", h("code", "", diff.after.name)],
    [
      { id: "peak", name: "Peak", content: peakView(diff) },
      { id: "account", name: "Changes", content: accountView(diff) },
      { id: "findings", name: "Findings", content: findingsView(diff) },
      { id: "processes", name: "Processes", content: processesView(diff) },
      { id: "files", name: "Files", content: filesView(diff) },
    ],
    diff.generator,
  );
}
