// The page of one run. It opens on the answer, and the background follows.

import { accountView } from "./account";
import { coverageView } from "./coverage";
import type { OutOfMemory, Report } from "./data";
import { type Child, h, set } from "./dom";
import { findingView } from "./finding";
import { flameView } from "./flame";
import { bytes, count, seconds } from "./format";
import { fragmentationView } from "./fragmentation";
import { killView, ranksView, segmentsView } from "./job";
import { peakView } from "./peak";
import { heading, showPage } from "./shell";
import { siteView } from "./site";
import { commitView, cudaGraphsView, devicesView, filesView, processesView, scopesView, teardownView } from "./tables";
import { timelineView } from "./timeline";

function outOfMemoryView(report: Report, failure: OutOfMemory): Child {
  const text =
    `At ${seconds(failure.seconds)}, process ${failure.pid} asked for ${bytes(failure.requested)} while ` +
    `${bytes(failure.in_use)} was in use${failure.cached > 0 ? ` and ${bytes(failure.cached)} was cached` : ""}.` +
    (failure.free !== null && failure.capacity !== null
      ? ` The GPU had ${bytes(failure.free)} free of ${bytes(failure.capacity)}.`
      : "") +
    (failure.count > 1 ? ` This is the last of ${count(failure.count, "failed request")}.` : "");
  return set(
    h(
      "div",
      "card alarm",
      h("h2", "", `Out of memory on ${failure.device}`),
      h("p", "", text),
      siteView(report, failure.site),
      failure.advice.map((advice, i) => h("p", "remedy", h("b", "", i === 0 ? "Fix: " : "Or: "), advice)),
      failure.findings.map((i) => set(h("a", "badge bad", `Finding ${i + 1} ↓`), { href: `#finding-${i + 1}` })),
      accountView(report, failure.account),
      fragmentationView(report, failure.fragmentation),
    ),
    { role: "alert" },
  );
}

function findingsView(report: Report): Child {
  const suppressed = report.suppressed > 0 ? ` ${count(report.suppressed, "more was", "more were")} suppressed.` : "";
  if (report.processes.length === 0) {
    return [heading("Nothing was recorded", "So this run says nothing about the program."), coverageView(report)];
  }
  if (report.findings.length === 0) {
    const text = "No copy, cycle or stray reference was large enough to report, in what was checked.";
    return [heading("No findings", text + suppressed.replace(/more/, "")), coverageView(report)];
  }
  return [
    heading(count(report.findings.length, "finding"), `By the bytes that a fix would give back.${suppressed}`),
    report.findings.map((finding, index) => findingView(report, finding, index)),
  ];
}

export function showReport(report: Report): void {
  const failed = report.exit.signal !== null || Boolean(report.exit.code);
  const failure = report.out_of_memory;
  const coverage = report.findings.length > 0 && [
    heading("Coverage", "A fault can hide in what was not checked."),
    coverageView(report),
  ];
  showPage(
    [
      set(h("code", "clipped", report.command), { title: report.command }),
      h("span", failed ? "badge bad" : "badge", report.ending),
      report.findings.length > 0 &&
        set(h("a", "badge bad", `${count(report.findings.length, "finding")} ↓`), { href: "#findings" }),
    ],
    [
      { id: "out-of-memory", name: "Out of memory", content: failure && outOfMemoryView(report, failure) },
      { id: "killed", name: "Ending", content: killView(report) },
      { id: "peak", name: "Peak", content: report.processes.length > 0 && peakView(report) },
      { id: "findings", name: "Findings", content: findingsView(report) },
      { id: "timeline", name: "Timeline", content: timelineView(report) },
      { id: "flames", name: "Flame graph", content: flameView(report) },
      { id: "end", name: "At the end", content: teardownView(report) },
      { id: "commit", name: "Commit", content: commitView(report) },
      { id: "files", name: "Files", content: filesView(report) },
      { id: "scopes", name: "Scopes", content: scopesView(report) },
      { id: "processes", name: "Processes", content: processesView(report) },
      { id: "ranks", name: "Ranks", content: ranksView(report) },
      { id: "segments", name: "Shared", content: segmentsView(report) },
      { id: "gpus", name: "GPUs", content: devicesView(report) },
      { id: "cuda-graphs", name: "CUDA graphs", content: cudaGraphsView(report) },
      { id: "coverage", name: "Coverage", content: coverage },
    ],
    report.generator,
  );
}
