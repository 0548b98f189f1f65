// What only a job of several processes, or a killed one, has to show.

import type { RankPeak, Report, Segments } from "./data";
import { type Child, h } from "./dom";
import { bytes, count, seconds } from "./format";
import { heading } from "./shell";
import { pathView, siteView } from "./site";
import { type Column, sizeColumn, tableView } from "./table";
import { holdersTable, siteText } from "./tables";

const LIVE_AT_FIRST = 4;
const ENDINGS: Record<string, string> = { oom_killed: "was ended by the OOM killer", killed: "was killed" };

export function killView(report: Report): Child {
  const process = report.unfinished[0];
  // A pool kills its workers as a matter of course, so a kill is news only if the run did not succeed.
  if (!process || (process.state !== "oom_killed" && report.exit.code === 0)) return null;
  const ending = ENDINGS[process.state];
  const others = report.unfinished.length - 1;
  const earlier = process.snapshot_age < 0.01 ? "then" : `${seconds(process.snapshot_age)} earlier`;
  const text = [
    `When last measured, it had ${bytes(process.live_bytes)} in ${count(process.live_blocks, "live block")}`,
    " (with those that allocators use for small objects)",
    process.limit > 0 && `, near a limit of ${bytes(process.limit)}`,
    others > 0 && `. ${count(others, "other process", "other processes")} did not finish either`,
    ".",
  ];
  return h(
    "div",
    ending ? "card alarm" : "card alarm calm",
    h("h2", "", `${process.label} (${process.pid}) ${ending ?? "was not seen to end"}`),
    h("p", "", text),
    process.live.length > 0 && [
      h("h4", "", "Its live blocks"),
      holdersTable(report, "live blocks", process.live, LIVE_AT_FIRST),
    ],
    process.holders.length > 0 &&
      h(
        "details",
        "more",
        h("summary", "", `Who held its memory ${earlier}`),
        holdersTable(report, "last holders", process.holders),
      ),
  );
}

export function ranksView(report: Report): Child {
  const columns: Column<RankPeak>[] = [
    { title: "Rank", value: (row) => String(row.rank) },
    { title: "Host", value: (row) => row.host },
    sizeColumn("Private peak", (row) => row.peak, "With its workers"),
    { title: "How it differs", wide: true, value: (row) => row.differs },
  ];
  return report.ranks.length > 0 && [heading("Ranks"), tableView("ranks", columns, report.ranks)];
}

export function segmentsView(report: Report): Child {
  const columns: Column<Segments>[] = [
    { title: "From", value: (row) => row.made_by.join(", ") },
    { title: "To", value: (row) => row.received_by.join(", ") },
    { title: "Segments", value: (row) => row.count },
    sizeColumn("In all", (row) => row.bytes),
    sizeColumn("At once", (row) => row.most_at_once, "The most in one receiver"),
    sizeColumn("Pinned", (row) => row.pinned_bytes, "Copied on into pinned memory"),
    {
      title: "Lines and holders",
      wide: true,
      value: (row) => [...row.sites.map(siteText), ...row.holders].join("\n"),
      cell: (row) => [row.sites.map((site) => siteView(report, site)), row.holders.map(pathView)],
    },
  ];
  return (
    report.segments.length > 0 && [
      heading("Shared memory", "What one process made and another mapped, such as a loader's batches."),
      tableView("shared memory", columns, report.segments),
    ]
  );
}
