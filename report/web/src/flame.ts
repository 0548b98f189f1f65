// The flame graph of a process's peak.

import flamegraph, { type Cell, type FlameGraph } from "d3-flame-graph";
import { select } from "d3-selection";
import { canvas, color } from "./canvas";
import { KINDS, type Profile, type Report } from "./data";
import { type Child, button, choice, h, set } from "./dom";
import { addKeys } from "./flame_keys";
import { type Branch, flameTree } from "./flame_tree";
import { bytes, percent, processName } from "./format";
import { type Matcher, searchBox } from "./search";
import { heading } from "./shell";

const STYLES = { python: "Your Python", native: "Your native code", library: "Libraries" };

const CHARACTER = 7.3; // Of page.css's 12px monospace.
const PADDING = 8;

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

/** A narrow frame gives up the start of its file's name, and never its line number. */
function labelOf({ name, line, style, value }: Branch, width: number): string {
  if (style === "plain") return `${name}  ${bytes(value)}`;
  const room = Math.floor((width - PADDING) / CHARACTER);
  if (!line || room > line.length + 3) return name;
  if (room >= line.length) return line;
  const number = line.slice(line.lastIndexOf(":"));
  if (room > number.length + 1) return `…${line.slice(1 - room)}`;
  return room >= number.length ? number : "";
}

/** What has no stack would only narrow the frames that have. */
function captionOf({ profile, onDevice }: Subject, tree: Branch): string {
  if (onDevice || profile.unattributed === 0) return "";
  return (
    `The graph shows ${bytes(tree.value)} of the process's ${bytes(tree.value + profile.unattributed)}. ` +
    `The other ${bytes(profile.unattributed)} has no stack: it is code, freed memory, or unknown.`
  );
}

function drawFlames(
  element: HTMLDivElement,
  width: number,
  tree: Branch,
  status: HTMLElement,
  isSought: Matcher,
): FlameGraph<Branch> {
  const fills = new Map(
    ["python", "native", "library", "plain", "match"].map((style) => [style, color(`flame-${style}`)]),
  );
  const share = (size: number) => `${bytes(size)} (${percent(size, tree.value)})`;
  const describe = ({ data }: Cell<Branch>) =>
    [share(data.value), data.name, data.detail].filter(Boolean).join("  ·  ");
  let matches = "";
  const chart = flamegraph<Branch>()
    .width(width)
    .cellHeight(24)
    .inverted(true)
    .minFrameSize(2)
    .transitionDuration(0)
    .resetHeightOnZoom(true)
    .sort((a, b) => b.data.value - a.data.value)
    .getName(({ data, x0, x1 }) => labelOf(data, (x1 - x0) * width))
    .setColorMapper(({ data, highlight }) => fills.get(highlight ? "match" : data.style) ?? "")
    .setLabelHandler(describe)
    .setDetailsHandler((label) => (status.textContent = label ?? matches))
    .setSearchMatch((cell) => isSought(`${labelOf(cell.data, Infinity)}\0${describe(cell)}`))
    .setSearchHandler(
      (found, sum) => (status.textContent = matches = found.length > 0 ? `Matches hold ${share(sum)}` : ""),
    );
  chart(select(element).datum(tree));
  const graph = element.querySelector("svg");
  if (graph) {
    addKeys(graph, {
      describe: (cell) => (status.textContent = cell ? describe(cell) : matches),
      zoomTo: (cell) => chart.zoomTo(cell),
    });
  }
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
  const caption = h("p", "caption hint");
  const status = set(h("p", "status"), { role: "status" });
  let unfolded = false;
  let matches: Matcher | undefined;
  let chart: FlameGraph<Branch> | undefined;
  const view = canvas("flames", (element, width) => {
    const subject = subjects[menu.selectedIndex];
    if (!subject) return undefined;
    const tree = flameTree(report, subject.profile, subject.onDevice, unfolded);
    chart = tree.value > 0 ? drawFlames(element, width, tree, status, (text) => matches?.(text) ?? false) : undefined;
    caption.textContent = captionOf(subject, tree);
    if (matches) chart?.search();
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
    searchBox("Search frames", (matcher) => {
      matches = matcher;
      chart?.search();
    }),
  ];
  const keys = Object.entries(STYLES).map(([style, name]) => h("li", "", h("i", `swatch flame-${style}`), name));
  const whose = report.processes.length > 1 ? "a process held at its own" : "the program held at its";
  return [
    heading(
      "Flame graph",
      `Which lines allocated what ${whose} peak. Width is bytes, and calls go downward. Click to zoom, or use the arrow keys and Enter.`,
    ),
    h("div", "card", h("div", "controls", controls), caption, view.element, status, h("ul", "keys hint", keys)),
  ];
}
