// The peak: a bar of the account's sorts above its rows, and a bar for each GPU.

import { accountView, deviceRows, hostRows, momentView } from "./account";
import { type Commit, type Device, HOST_KINDS, type Report, type Resident, SORTS, type Sort } from "./data";
import { type Child, h, set } from "./dom";
import { bytes, count, percent, processCount, seconds, sum } from "./format";
import { fragmentationView } from "./fragmentation";
import { memoryMeaning, memoryName, sortName } from "./glossary";

const MOST_DEVICES = 2;

export interface Part {
  /** One of page.css's fills. */
  fill: string;
  name: string;
  meaning: string;
  size: number;
}

export function hostParts(peak: Resident): Part[] {
  return HOST_KINDS.map((kind) => ({
    fill: kind,
    name: memoryName(kind),
    meaning: memoryMeaning(kind),
    size: peak[kind],
  }));
}

export function sortBytes(report: Report, sort: Sort): number {
  return sum(hostRows(report).map((row) => (row.what === sort ? row.bytes : 0)));
}

/** The whole width stands for `full` bytes. */
export function barView(parts: Part[], full: number): HTMLElement {
  const pieces = parts.map(({ fill, name, size }) => {
    const piece = set(h("div", fill), { title: `${name}: ${bytes(size)}` });
    piece.style.width = `${(100 * size) / full}%`;
    return size > 0 && piece;
  });
  return h("div", "bar", pieces);
}

function breakdown(title: string, total: number, note: string, all: Part[], ...more: Child[]): HTMLElement {
  const parts = all.filter((part) => part.size > 0);
  const keys = parts.map(({ fill, name, meaning, size }) =>
    h("li", "", h("i", `swatch ${fill}`), `${name} `, h("b", "", bytes(size)), meaning && h("span", "hint", meaning)),
  );
  return h(
    "div",
    "breakdown",
    h("div", "", h("h2", "", h("span", "label", title), " ", h("span", "total", bytes(total))), h("p", "hint", note)),
    h("div", "", barView(parts, sum(parts.map((part) => part.size))), h("ul", "keys", keys), more),
  );
}

export function deviceName(report: Report, device: Device): string {
  return report.devices.some((other) => other.host !== device.host) ? `${device.name} on ${device.host}` : device.name;
}

const GPU_SORTS: [Sort, string][] = [
  ["blocks", "In use"],
  ["freed", "Free in torch's pools"],
  ["pool", "Libraries' pools"],
  ["runtime", "Context"],
  ["unknown", "Unknown"],
];

function deviceView(report: Report, device: Device): Child {
  const { peak, nvml } = device;
  const rows = deviceRows(report, device);
  const share = nvml?.capacity ? `${percent(peak, nvml.capacity)} of ${bytes(nvml.capacity)}` : "";
  const context = nvml?.remainder ? `${bytes(nvml.remainder)} more as the driver counts it` : "";
  const parts = GPU_SORTS.map(([sort, name]) => ({
    fill: `sort-${sort}`,
    name,
    meaning: "",
    size: sum(rows.map((row) => (row.what === sort ? row.bytes : 0))),
  }));
  return [
    breakdown(
      `Peak on ${deviceName(report, device)}`,
      peak,
      [device.model, share, context].filter(Boolean).join(", "),
      parts,
    ),
    accountView(report, rows),
    fragmentationView(report, device.fragmentation),
  ];
}

function commitBreakdown({ peak, copy_on_write, from_system, seconds: time }: Commit): HTMLElement {
  const note = `at ${seconds(time)}${from_system ? "" : ", counting only large blocks"}`;
  return breakdown("Peak commit charge", peak, note, [
    { fill: "private", name: "Allocated", meaning: "Charged whether touched or not", size: peak - copy_on_write },
    { fill: "file", name: "Copy-on-write views", meaning: "Charged whether read or not", size: copy_on_write },
  ]);
}

function hostBreakdown(report: Report): HTMLElement {
  const { peak } = report;
  const processes = processCount(report);
  const note = `at ${seconds(report.peak_seconds)}${processes > 1 ? `, ${count(processes, "process", "processes")}` : ""}`;
  const sorts = SORTS.map((sort) => ({
    fill: `sort-${sort}`,
    name: sortName(sort),
    meaning: "",
    size: sortBytes(report, sort),
  }));
  const kinds = hostParts(peak).flatMap(({ fill, name, size }) =>
    size > 0
      ? `${bytes(size)} ${name.toLowerCase()}${fill === "file" ? " (code and mapped data, which it can take back)" : ""}`
      : [],
  );
  const kernel = h(
    "p",
    "kinds hint",
    `As the kernel counts it: ${kinds.join(" + ")}.`,
    processes > 1 && " A page that processes share counts once.",
  );
  return breakdown(
    "Peak in RAM",
    peak.total,
    note,
    sorts.sort((a, b) => b.size - a.size),
    kinds.length > 0 && kernel,
  );
}

export function peakView(report: Report): Child {
  const { peak, devices } = report;
  const largest = [...devices].sort((a, b) => b.peak - a.peak).slice(0, MOST_DEVICES);
  const others = devices.length - largest.length;
  const whole = { fill: "device", name: "GPU", meaning: "Not part of the figure above", size: peak.device };
  return h(
    "div",
    "card peak",
    hostBreakdown(report),
    accountView(report, hostRows(report), momentView(report)),
    report.commit && commitBreakdown(report.commit),
    largest.map((device) => device.peak > 0 && deviceView(report, device)),
    others > 0 && h("p", "hint", `and ${count(others, "more GPU")}, in the table of GPUs`),
    peak.device > 0 && devices.length !== 1 && breakdown("Peak on all GPUs", peak.device, "", [whole]),
  );
}
