// The report's tables: holders, files, scopes, processes, GPUs and CUDA graphs.

import type { Device, FileUse, GraphSite, Holder, Process, Report, ScopeUse, Site } from "./data";
import { type Child, h, set } from "./dom";
import { bytes, percent, place, whole } from "./format";
import { memoryName } from "./glossary";
import { deviceName } from "./peak";
import { heading } from "./shell";
import { declared, pathView, siteView } from "./site";
import { type Column, sizeColumn, tableView } from "./table";

const LEFT_AT_FIRST = 3;

export const siteText = (site: Site) => `${place(site)} ${site.function} ${site.source} ${declared(site)}`;

export function holdersTable(report: Report, name: string, holders: Holder[], atFirst?: number): HTMLElement {
  const columns: Column<Holder>[] = [
    sizeColumn("Size", (row) => row.bytes),
    {
      title: "Memory",
      value: (row) => memoryName(row.memory),
      cell: (row) => h("span", "nowrap", h("i", `swatch ${row.memory}`), memoryName(row.memory)),
    },
    { title: "Role", value: (row) => row.role },
    { title: "Blocks", value: (row) => row.count, cell: (row) => (row.count > 0 ? whole(row.count) : "–") },
    {
      title: "Held by",
      wide: true,
      value: (row) => row.holders.join("\n"),
      cell: (row) => [
        row.holders.length > 0 ? row.holders.map(pathView) : h("span", "hint", "No holder was seen"),
        row.freed_by_dropping > 0 && h("div", "hint", `Dropping that variable frees ${bytes(row.freed_by_dropping)}`),
      ],
    },
    {
      title: "Allocated at",
      wide: true,
      value: (row) => row.sites.map(siteText).join("\n"),
      cell: (row) => row.sites.map((site) => siteView(report, { ...site, role: "" })),
    },
  ];
  return tableView(name, columns, holders, atFirst);
}

export function teardownView(report: Report): Child {
  return (
    report.teardown_holders.length > 0 && [
      heading("At the end", "The largest blocks that were still held when the program ended."),
      holdersTable(report, "holders at the end", report.teardown_holders, LEFT_AT_FIRST),
    ]
  );
}

export function commitView(report: Report): Child {
  const lines = report.commit?.lines ?? [];
  const columns: Column<Holder>[] = [
    sizeColumn("Charged", (row) => row.bytes),
    { title: "For", value: (row) => (row.memory === "file" ? "Copy-on-write views" : "Allocations") },
    {
      title: "Line",
      wide: true,
      value: (row) => row.sites.map(siteText).join("\n"),
      cell: (row) => row.sites.map((site) => siteView(report, { ...site, role: "" })),
    },
  ];
  return (
    lines.length > 0 && [
      heading("Commit charge", "What Windows had promised to back with RAM or the paging file, resident or not."),
      tableView("commit charge", columns, lines),
    ]
  );
}

export function filesView(report: Report): Child {
  const columns: Column<FileUse>[] = [
    {
      title: "File",
      wide: true,
      value: (row) => row.name,
      cell: (row) => [h("code", "", row.name), [row.path, ...row.notes].map((text) => h("div", "hint", text))],
    },
    { title: "Format", value: (row) => row.format },
    { title: "Access", value: (row) => row.access },
    sizeColumn("Size", (row) => row.size),
    sizeColumn("Used", (row) => row.used, "The bytes of the file that the program touched"),
    sizeColumn("Mapped", (row) => row.mapped, "The most that was resident through mappings"),
    sizeColumn("Copied", (row) => row.copied, "The most that was alive in copies"),
    sizeColumn("Commit", (row) => row.view_commit, "The most that Windows charged for its copy-on-write views"),
    { title: "Peak", value: (row) => row.peak_ratio, cell: (row) => h("b", "", `${row.peak_ratio.toFixed(2)}×`) },
  ];
  return (
    report.files.length > 0 && [
      heading("Files", "A peak of 1× means that a file's bytes were in memory once, and 2× twice."),
      tableView("files", columns, report.files),
    ]
  );
}

export function scopesView(report: Report): Child {
  const columns: Column<ScopeUse>[] = [
    { title: "Scope", wide: true, value: (row) => row.name },
    sizeColumn("At the peak", (row) => row.at_peak, "Resident then"),
    sizeColumn("Allocated", (row) => row.allocated, "Over the whole run"),
    { title: "Blocks", value: (row) => row.blocks },
  ];
  return (
    report.scopes.length > 0 && [
      heading("Scopes", "What was allocated under the names that the program gave through the API."),
      tableView("scopes", columns, report.scopes),
    ]
  );
}

export const USAGE_HINTS = {
  rss: "Resident pages, including those shared with other processes",
  uss: "Pages that no other process has: what ending it would free",
  pss: "Each shared page divided among the processes that have it",
};

export function processesView(report: Report): Child {
  const hosts = new Set(report.processes.map((process) => process.host));
  const columns: Column<Process>[] = [
    {
      title: "Process",
      wide: true,
      value: (row) => `${row.label} ${row.command}`,
      cell: (row) => [h("b", "", row.label), set(h("code", "hint clipped", row.command), { title: row.command })],
    },
    { title: "Pid", value: (row) => row.pid, cell: (row) => String(row.pid) },
    { title: "Parent", value: (row) => row.parent ?? 0, cell: (row) => String(row.parent ?? "–") },
    { title: "Host", value: (row) => (hosts.size > 1 ? row.host : "") },
    { title: "Rank", value: (row) => String(row.rank ?? "") },
    sizeColumn("Peak", (row) => row.peak.total, "Resident at its own peak"),
    sizeColumn("Commit", (row) => row.commit ?? 0, "Its highest commit charge"),
    sizeColumn("GPU", (row) => row.peak.device),
    sizeColumn("RSS", (row) => row.usage.peak.rss, USAGE_HINTS.rss),
    sizeColumn("USS", (row) => row.usage.peak.uss, USAGE_HINTS.uss),
    sizeColumn("PSS", (row) => row.usage.peak.pss, USAGE_HINTS.pss),
    sizeColumn("USS at start", (row) => row.usage.base.uss),
    sizeColumn("USS at end", (row) => row.usage.final.uss),
    { title: "Blocks", hint: "How many large blocks it allocated", value: (row) => row.blocks_seen },
    { title: "Ending", value: (row) => row.ending },
  ];
  return (
    report.processes.length > 0 && [
      heading("Processes", [
        "USS is what a process has to itself. RSS adds all that it shares, and PSS its part of that.",
        report.processes.length > 1 && " Each is at its own highest, so they do not add up to the run's peak.",
      ]),
      tableView("processes", columns, report.processes),
    ]
  );
}

export function devicesView(report: Report): Child {
  const kinds = (row: Pick<Device, "by_kind">) =>
    Object.entries(row.by_kind).map(([kind, size]) => `${kind} ${bytes(size)}`);
  const columns: Column<Device>[] = [
    {
      title: "Device",
      wide: true,
      value: (row) => `${deviceName(report, row)} ${row.model}`,
      cell: (row) => [h("b", "", deviceName(report, row)), ` ${row.model}`, h("div", "hint", kinds(row).join(", "))],
    },
    sizeColumn("Peak", (row) => row.peak),
    sizeColumn("In tensors", (row) => row.in_tensors),
    sizeColumn("Cached", (row) => row.cached, "Free in torch's pool"),
    sizeColumn("Split up", (row) => row.split_up, "Cached, but in a segment with a live tensor"),
    sizeColumn("Workspaces", (row) => row.workspaces),
    sizeColumn("At the end", (row) => row.final),
    {
      title: "Driver's peak",
      value: (row) => row.nvml?.peak ?? 0,
      cell: ({ nvml }) => (nvml ? [bytes(nvml.peak), nvml.whole_device && h("div", "hint", "all programs")] : "–"),
    },
    sizeColumn("Unexplained", (row) => row.nvml?.remainder ?? 0, "Counted by the driver, but in no allocation"),
    {
      title: "Busy",
      hint: "Mean and highest utilisation",
      value: (row) => row.nvml?.peak_utilisation ?? 0,
      cell: ({ nvml }) => (nvml ? `${percent(nvml.mean_utilisation, 1)} / ${percent(nvml.peak_utilisation, 1)}` : "–"),
    },
  ];
  const { pinned } = report;
  const onHost =
    pinned &&
    ` Pinned in RAM: ${bytes(pinned.peak)} at most (${kinds(pinned).join(", ")}), ${bytes(pinned.final)} at the end.`;
  return (
    report.devices.length > 0 && [
      heading("GPUs", ["Each device at its own peak.", onHost]),
      tableView("GPUs", columns, report.devices),
    ]
  );
}

export function cudaGraphsView(report: Report): Child {
  const columns: Column<GraphSite>[] = [
    {
      title: "Captured at",
      wide: true,
      value: (row) => siteText(row.site),
      cell: (row) => siteView(report, { ...row.site, role: "" }),
    },
    { title: "Device", value: (row) => row.device },
    { title: "Captures", value: (row) => row.captures },
    { title: "Most alive", value: (row) => row.most_live },
    { title: "Alive", hint: "When one was last made or launched", value: (row) => row.live },
    { title: "Replays", value: (row) => row.replays },
    sizeColumn("Pool", (row) => row.pool_bytes, "The graphs' private pools"),
    sizeColumn("Static", (row) => row.static_bytes, "The buffers that they read and write"),
  ];
  return (
    report.cuda_graphs.length > 0 && [
      heading("CUDA graphs", "By the line that captured them."),
      tableView("CUDA graphs", columns, report.cuda_graphs),
    ]
  );
}
