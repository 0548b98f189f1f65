// Lets the keyboard walk the frames of a flame graph.

import type { Cell } from "d3-flame-graph";
import { select } from "d3-selection";
import { set } from "./dom";
import type { Branch } from "./flame_tree";

type Frame = Cell<Branch>;

const HELP = "Flame graph. The arrow keys move between frames, Enter zooms in, and Escape zooms out.";

export interface FlameActions {
  describe(frame: Frame | undefined): void;
  zoomTo(frame: Frame): void;
}

export function addKeys(graph: SVGSVGElement, actions: FlameActions): void {
  // Zooming changes which frames are wide enough to be drawn.
  const drawn = () =>
    new Map([...graph.querySelectorAll("g.frame")].map((each) => [select<Element, Frame>(each).datum(), each]));
  let current: Frame | undefined;

  function moveTo(frame: Frame | undefined): void {
    graph.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const element = frame && drawn().get(frame);
    if (element) set(element, { "aria-current": "true" }).scrollIntoView({ block: "nearest" });
    actions.describe(frame);
  }

  graph.addEventListener("keydown", (event) => {
    const frames = [...drawn().keys()].sort((a, b) => a.depth - b.depth || a.x0 - b.x0);
    const from = frames.find((frame) => frame === current) ?? frames[0];
    if (!from) return;
    const row = frames.filter((frame) => frame.depth === from.depth);
    const targets: Record<string, Frame | null | undefined> = {
      ArrowUp: from.parent,
      ArrowDown: frames.find((frame) => frame.parent === from),
      ArrowLeft: row[row.indexOf(from) - 1],
      ArrowRight: row[row.indexOf(from) + 1],
      Enter: from,
      Escape: frames[0],
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    current = targets[event.key] ?? from;
    if (!event.key.startsWith("Arrow")) actions.zoomTo(current);
    moveTo(current);
  });
  graph.addEventListener("focus", () => {
    if (!graph.matches(":focus-visible")) return;
    const frames = [...drawn().keys()];
    moveTo(frames.find((frame) => frame === current) ?? frames.find((frame) => frame.depth === 0));
  });
  graph.addEventListener("blur", () => moveTo(undefined));
  set(graph, { tabindex: 0, role: "application", "aria-label": HELP });
}
