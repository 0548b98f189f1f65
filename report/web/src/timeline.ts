// Resident bytes over the run, by the account's sorts, by kind of memory or by process. RAM and GPUs get a chart each.

import { canvas } from "./canvas";
import { type Mark, type Series, drawChart, resample, timesOf } from "./chart";
import { HOST_KINDS, type Point, type Report, type Resident, SORTS, type Sample } from "./data";
import { type Child, choice, h } from "./dom";
import { bytes, count, processName } from "./format";
import { memoryName, sortName } from "./glossary";
import { sortBytes } from "./peak";
import { heading } from "./shell";

const PROCESS_COLORS = ["private", "cached", "shared", "file", "pinned", "other"];

function pointsOf(timeline: Sample[], field: keyof Resident): Point[] {
  return timeline.map((sample) => [sample.seconds, sample[field]]);
}

const isUsed = (series: Series) => series.points.some(([, size]) => size > 0);

function heldTwice(report: Report, onDevice: boolean): Series {
  const all = report.findings.flatMap(({ flow, memory }) =>
    flow && (memory === "device") === onDevice ? [flow.held_twice] : [],
  );
  const times = timesOf(all);
  const columns = all.map((points) => resample(points, times));
  const points = times.map((time, i): Point => [time, columns.reduce((sum, column) => sum + (column[i] ?? 0), 0)]);
  return { label: "Held twice", color: "bad", points, style: "hatched" };
}

function byKind(report: Report, onDevice: boolean): Series[] {
  return (onDevice ? (["device"] as const) : HOST_KINDS).map((kind) => ({
    label: memoryName(kind),
    color: kind,
    points: pointsOf(report.timeline, kind),
    atPeak: report.peak[kind],
    style: "area",
  }));
}

function bySort(report: Report, onDevice: boolean): Series[] {
  if (onDevice) return byKind(report, true);
  return SORTS.map((sort) => ({
    label: sortName(sort),
    color: `sort-${sort}`,
    points: report.timeline.map((sample) => [sample.seconds, sample.account[sort] ?? 0]),
    atPeak: sortBytes(report, sort),
    style: "area",
  }));
}

function byProcess(report: Report, onDevice: boolean): Series[] {
  const shown = report.processes.filter((process) => process.timeline.length > 0);
  return shown.map((process, i) => ({
    label: processName(process),
    color: PROCESS_COLORS[i % PROCESS_COLORS.length] ?? "other",
    points: pointsOf(process.timeline, onDevice ? "device" : "total"),
    style: "area",
  }));
}

function marksOf(report: Report, onDevice: boolean): Mark[] {
  const marks: Mark[] = report.collections.map(({ seconds }) => ({ seconds }));
  if (!onDevice) return [...marks, { seconds: report.peak_seconds, label: `Peak ${bytes(report.peak.total)}` }];
  const highest = report.timeline.reduce((best, sample) => (sample.device > best.device ? sample : best));
  marks.push({ seconds: highest.seconds, label: `Peak ${bytes(report.peak.device)}` });
  if (report.out_of_memory) marks.push({ seconds: report.out_of_memory.seconds, label: "Out of memory" });
  return marks;
}

function collectionsNote(report: Report): Child {
  const total = (field: "count" | "bytes") => report.collections.reduce((sum, entry) => sum + entry[field], 0);
  const text = `▲ Python's collector freed large blocks here: ${bytes(total("bytes"))} in ${count(total("count"), "collection")}.`;
  return report.collections.length > 0 && h("p", "hint", text);
}

export function timelineView(report: Report): Child {
  if (report.timeline.length < 2) return null;
  const end = Math.max(report.timeline.at(-1)?.seconds ?? 0, report.collections.at(-1)?.seconds ?? 0, 0.001);
  let split = bySort;
  const sides = report.timeline.some((sample) => sample.device > 0) ? [false, true] : [false];
  const charts = sides.map((onDevice) =>
    canvas("chart", (element, width) =>
      drawChart(element, width, {
        series: [...split(report, onDevice), heldTwice(report, onDevice)].filter(isUsed),
        marks: marksOf(report, onDevice),
        range: [0, end],
        height: width < 600 ? 220 : 280,
        interactive: true,
      }),
    ),
  );
  const shown = byProcess(report, false).length;
  const partial = h("p", "hint");
  const splits = choice(
    "Split",
    ["By what it is", "By kind of memory", ...(shown > 1 ? ["By process"] : [])],
    (index) => {
      split = [bySort, byKind][index] ?? byProcess;
      const isPartial = split === byProcess && shown < report.processes.length;
      partial.textContent = isPartial ? `These are the largest ${shown} of ${report.processes.length} processes.` : "";
      for (const chart of charts) chart.repaint();
    },
  );
  return [
    heading("Timeline", "What was resident over the run. Drag to zoom in, and double-click to zoom out."),
    h(
      "div",
      "card",
      h("div", "controls", splits),
      charts.map((chart, i) => [charts.length > 1 && h("h4", "", i === 0 ? "RAM" : "GPU"), chart.element]),
      partial,
      collectionsNote(report),
    ),
  ];
}
