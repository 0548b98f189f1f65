// The flame graph of a process's peak.

import flamegraph, { type FlameGraph } from "d3-flame-graph";
import { select } from "d3-selection";
import { canvas, color } from "./canvas";
import { KINDS, type Profile, type Report } from "./data";
import { type Child, button, choice, h, searchBox, set } from "./dom";
import { type Branch, flameTree } from "./flame_tree";
import { bytes, percent, processName } from "./format";
import { heading } from "./shell";

const STYLES = { python: "Your Python", native: "Your native code", library: "Libraries" };

interface Subject {
  name: string;
  profile: Profile;
  onDevice: boolean;
}

function subjectsOf(report: Report): Subject[] {
  return report.profiles.flatMap((profile) => {
    const process = report.processes.findLast(({ pid, host }) => pid === profile.pid && host === profile.host);
    const name = process ? processName(process) : `process ${profile.pid}`;
    const onHost = { name, profile, onDevice: false };
    const usesDevice = profile.allocations.some((each) => each.bytes[KINDS.indexOf("device")]);
    return usesDevice
      ? [
          { ...onHost, name: `${name}, RAM` },
          { name: `${name}, GPU`, profile, onDevice: true },
        ]
      : onHost;
  });
}

function drawFlames(element: HTMLDivElement, width: number, tree: Branch, status: HTMLElement): FlameGraph<Branch> {
  const fills = new Map(
    ["python", "native", "library", "plain", "match"].map((style) => [style, color(`flame-${style}`)]),
  );
  const share = (size: number) => `${bytes(size)} (${percent(size, tree.value)})`;
  let matches = "";
  const chart = flamegraph<Branch>()
    .width(width)
    .cellHeight(24)
    .inverted(true)
    .minFrameSize(2)
    .transitionDuration(0)
    .resetHeightOnZoom(true)
    .sort((a, b) => b.data.value - a.data.value)
    .getName(({ data }) => (data.style === "plain" && data !== tree ? `${data.name}  ${bytes(data.value)}` : data.name))
    .setColorMapper(({ data, highlight }) => fills.get(highlight ? "match" : data.style) ?? "")
    .setLabelHandler(({ data }) => [share(data.value), data.name, data.detail].filter(Boolean).join("  ·  "))
    .setDetailsHandler((label) => (status.textContent = label ?? matches))
    .setSearchMatch(({ data }, term) => term !== "" && `${data.name} ${data.detail}`.toLowerCase().includes(term))
    .setSearchHandler(
      (found, sum) => (status.textContent = matches = found.length > 0 ? `Matches hold ${share(sum)}` : ""),
    );
  chart(select(element).datum(tree));
  return chart;
}

export function flameView(report: Report): Child {
  const subjects = subjectsOf(report);
  if (subjects.length === 0) return null;
  const menu = set(
    h(
      "select",
      "",
      subjects.map(({ name }) => h("option", "", name)),
    ),
    { "aria-label": "Process" },
  );
  const status = h("p", "status");
  let unfolded = false;
  let term = "";
  let chart: FlameGraph<Branch> | undefined;
  const view = canvas("flames", (element, width) => {
    const subject = subjects[menu.selectedIndex];
    if (!subject) return undefined;
    const tree = flameTree(report, subject.profile, subject.onDevice, unfolded);
    chart = tree.value > 0 ? drawFlames(element, width, tree, status) : undefined;
    if (term) chart?.search(term);
    return undefined;
  });
  menu.addEventListener("change", () => view.repaint());
  const controls = [
    subjects.length > 1 && menu,
    choice("Library frames", ["Libraries folded", "All frames"], (index) => {
      unfolded = index === 1;
      view.repaint();
    }),
    button("", "Reset zoom", () => chart?.resetZoom()),
    searchBox("Search frames", (text) => chart?.search((term = text))),
  ];
  const keys = Object.entries(STYLES).map(([style, name]) => h("li", "", h("i", `swatch flame-${style}`), name));
  const whose = report.processes.length > 1 ? "a process held at its own" : "the program held at its";
  return [
    heading(
      "Flame graph",
      `Which lines allocated what ${whose} peak. Width is bytes, and calls go downward. Click to zoom.`,
    ),
    h("div", "card", h("div", "controls", controls), view.element, status, h("ul", "keys hint", keys)),
  ];
}
