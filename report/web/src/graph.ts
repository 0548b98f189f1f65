// Draws a cycle or holder paths: objects, labelled references, the block, and the edge to cut.

import { type EdgeLabel, type GraphLabel, type NodeLabel, type Point, Graph, layout } from "@dagrejs/dagre";
import { canvas } from "./canvas";
import type { Drawing } from "./data";
import { type Child, button, h, set, svg } from "./dom";
import { type Arc, type Vertex, arcsOf, fold } from "./fold";
import { shorten } from "./format";
import { panAndZoom } from "./pan_zoom";

export interface Block {
  lines: string[];
  /** There are many like it. */
  stacked: boolean;
  isFault: boolean;
  open?: () => void;
}

type Layout = Graph<GraphLabel, NodeLabel, EdgeLabel>;

const CHARACTER = 7.3; // Of page.css's 12px monospace.
const LINE = 16;
const LONGEST_LINE = 34;
const TOOLS = 44;
const TALLEST = 720;
const SMALLEST_LEGIBLE = 0.8;

function sizeOf(lines: string[], padX: number, padY: number) {
  const longest = Math.max(0, ...lines.map((line) => Array.from(shorten(line, LONGEST_LINE)).length));
  return { width: longest * CHARACTER + 2 * padX, height: lines.length * LINE + 2 * padY };
}

function textView(lines: string[]): Child {
  const spans = lines.map((line, i) =>
    svg("tspan", { x: 0, y: (i - (lines.length - 1) / 2) * LINE + 4 }, shorten(line, LONGEST_LINE)),
  );
  return [svg("title", {}, lines.join("\n")), svg("text", {}, spans)];
}

const arcLines = (arc: Arc) => [arc.label, arc.cut ? "✂ cut here" : ""].filter(Boolean);

/** Through the ends, and rounded at the points between. */
function curve(points: Point[]): string {
  const steps = points.map(({ x, y }, i) => {
    const next = points[i + 1];
    if (i === 0 || !next) return `${i === 0 ? "M" : "L"}${x},${y}`;
    const previous = points[i - 1] ?? next;
    return `L${(previous.x + x) / 2},${(previous.y + y) / 2}Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
  });
  return steps.join("");
}

function arrowHead(points: Point[]): Child {
  const [from, to] = points.slice(-2);
  if (!from || !to) return null;
  const degrees = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
  return svg("path", {
    class: "head",
    d: "M0,0L-9,-4.5V4.5Z",
    transform: `translate(${to.x},${to.y}) rotate(${degrees})`,
  });
}

function box(width: number, height: number, radius: number, shift = 0): SVGElement {
  return svg("rect", { x: shift - width / 2, y: shift - height / 2, width, height, rx: radius });
}

function arcView(arc: Arc, { points = [], x = 0, y = 0, width = 0, height = 0 }: EdgeLabel): SVGElement {
  const lines = arcLines(arc);
  return svg(
    "g",
    { class: arc.cut ? "edge cut" : "edge" },
    svg("path", { d: curve(points) }),
    arrowHead(points),
    lines.length > 0 && svg("g", { transform: `translate(${x},${y})` }, box(width, height, 4), textView(lines)),
  );
}

class Picture {
  private readonly ids = new Map<Vertex, string>();

  constructor(
    private readonly arcs: Arc[],
    private readonly blockOf: (name: string) => Block,
  ) {
    for (const vertex of arcs.flatMap((arc) => [arc.from, arc.to])) {
      if (!this.ids.has(vertex)) this.ids.set(vertex, `v${this.ids.size}`);
    }
  }

  layOut(rankdir: "LR" | "TB"): Layout {
    const graph: Layout = new Graph({ multigraph: true });
    graph.setGraph({
      rankdir,
      nodesep: 26,
      edgesep: 18,
      ranksep: rankdir === "LR" ? 36 : 30,
      marginx: 20,
      marginy: 14,
    });
    for (const [vertex, id] of this.ids) graph.setNode(id, sizeOf(this.linesOf(vertex), 11, 8));
    this.arcs.forEach((arc, i) => {
      const key = this.keyOf(arc, i);
      const size = sizeOf(arcLines(arc), 4, 1);
      if (arc.from !== arc.to) {
        graph.setEdge(key, { ...size, labelpos: "c" });
        return;
      }
      // dagre draws no usable loop, so this one leads out to its label and back.
      graph.setNode(key.name, { width: size.width + 8, height: Math.max(size.height, 2 * LINE) });
      graph.setEdge({ ...key, w: key.name }, {});
      graph.setEdge({ ...key, v: key.name }, {});
    });
    layout(graph);
    return graph;
  }

  draw(graph: Layout): SVGGElement {
    return svg(
      "g",
      {},
      this.arcs.map((arc, i) => arcView(arc, this.routeOf(graph, arc, i))),
      [...this.ids].map(([vertex, id]) => this.vertexView(vertex, graph.node(id))),
    );
  }

  private routeOf(graph: Layout, arc: Arc, index: number): EdgeLabel {
    const key = this.keyOf(arc, index);
    if (arc.from !== arc.to) return graph.edge(key);
    const { x = 0, y = 0, width, height } = graph.node(key.name);
    const { points: out = [] } = graph.edge({ ...key, w: key.name });
    const { points: back = [] } = graph.edge({ ...key, v: key.name });
    return { x, y, width, height, points: [...out, ...back] };
  }

  private keyOf(arc: Arc, index: number) {
    return { v: this.ids.get(arc.from) ?? "", w: this.ids.get(arc.to) ?? "", name: String(index) };
  }

  private isRoot(vertex: Vertex): boolean {
    return vertex.name === "root" && this.arcs.every((arc) => arc.to !== vertex);
  }

  private linesOf(vertex: Vertex): string[] {
    if (vertex.block) return this.blockOf(vertex.name).lines;
    if (this.isRoot(vertex)) return ["program"];
    return vertex.repeats ? [vertex.name, vertex.repeats] : [vertex.name];
  }

  private vertexView(vertex: Vertex, { x = 0, y = 0, width, height }: NodeLabel): SVGElement {
    const block = vertex.block ? this.blockOf(vertex.name) : undefined;
    const isRoot = this.isRoot(vertex);
    const classes = block ? `block ${block.isFault ? "bad" : ""}` : isRoot ? "root" : "";
    const shifts = block?.stacked || vertex.repeats ? [8, 4, 0] : [0];
    const view = svg(
      "g",
      { class: `node ${classes}`, transform: `translate(${x},${y})` },
      shifts.map((shift) => box(width, height, isRoot ? height / 2 : 6, shift)),
      textView(this.linesOf(vertex)),
    );
    const open = block?.open;
    if (!open) return view;
    view.addEventListener("click", open);
    view.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      open();
    });
    return set(view, { tabindex: 0, role: "button", "aria-label": `${block.lines.join(", ")}: show the stack` });
  }
}

/** Left to right if that stays legible, and otherwise downward. */
function bestLayout(picture: Picture, room: number) {
  const fitted = (rankdir: "LR" | "TB") => {
    const graph = picture.layOut(rankdir);
    const { width = 1, height = 1 } = graph.graph();
    return { graph, width, height, scale: Math.min(1.1, room / width, TALLEST / height) };
  };
  const across = fitted("LR");
  if (across.scale >= SMALLEST_LEGIBLE) return across;
  const down = fitted("TB");
  return down.scale > across.scale ? down : across;
}

export function graphView(drawing: Drawing, blockOf: (name: string) => Block): HTMLElement {
  const whole = arcsOf(drawing);
  const folded = fold(whole);
  let unfolded = false;
  const foldButton = button("", "Unfold", () => {
    unfolded = !unfolded;
    foldButton.textContent = unfolded ? "Fold" : "Unfold";
    view.repaint();
    foldButton.focus();
  });
  const view = canvas("graph", (element, room) => {
    const picture = new Picture(unfolded ? whole : folded, blockOf);
    const { graph, width, height, scale } = bestLayout(picture, room);
    const content = picture.draw(graph);
    const frame = svg("svg", { width: room, height: height * scale + TOOLS, tabindex: 0, role: "group" }, content);
    element.append(set(frame, { "aria-label": "References. The arrow keys pan; plus and minus zoom." }));
    const buttons = panAndZoom(frame, content, { x: (room - width * scale) / 2, y: 8, scale });
    element.append(h("div", "tools", folded.length < whole.length && foldButton, buttons));
    return undefined;
  });
  return view.element;
}
