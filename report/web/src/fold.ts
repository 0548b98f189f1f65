// Simplifies a finding's drawing: its plumbing goes, and repeats and long chains become one node.

import type { Drawing } from "./data";

export interface Vertex {
  name: string;
  block: boolean;
  /** Set if it stands for several objects: "× 40". */
  repeats?: string;
}

export interface Arc {
  from: Vertex;
  to: Vertex;
  label: string;
  cut: boolean;
}

const LONGEST_PERIOD = 4;
const FEWEST_REPEATS = 3;
const LONGEST_CHAIN = 8;
const KEPT_AT_ENDS = 3;

export function arcsOf(drawing: Drawing): Arc[] {
  const vertices = drawing.nodes.map((node): Vertex => ({ ...node }));
  const arcs = drawing.edges.flatMap((edge) => {
    const [from, to] = [vertices[edge.from], vertices[edge.to]];
    return from && to ? [{ ...edge, from, to }] : [];
  });
  // A very long path was cut off before its block.
  const last = arcs.at(-1)?.to;
  if (last && !vertices.some((vertex) => vertex.block) && !arcs.some((arc) => arc.from === last)) {
    arcs.push({ from: last, to: { name: "block", block: true }, label: "and further", cut: false });
  }
  return arcs;
}

/** The dicts that hold an object's attributes, and those of a torch module. */
const TABLES = /^\.(__dict__|_modules|_parameters|_buffers)$/;

function asAttribute(label: string): string {
  return label.replace(/^\['(\d+)'\]$/, "[$1]").replace(/^\['(\w+)'\]$/, ".$1");
}

/** Leaves out the objects that a person would not name: tables of attributes, and tensors' storages. */
function withoutPlumbing(arcs: Arc[]): Arc[] {
  const skipped = arcs.find((arc) => {
    const isPlumbing = TABLES.test(arc.label) || (arc.label === "" && /^(Untyped)?Storage$/.test(arc.to.name));
    const isOnlyWayIn = () => arcs.every((other) => other === arc || other.to !== arc.to);
    return isPlumbing && !arc.cut && isOnlyWayIn() && arcs.some((other) => other.from === arc.to);
  });
  if (!skipped) return arcs;
  const bypass = (arc: Arc) => ({ ...arc, from: skipped.from, label: asAttribute(arc.label) });
  return withoutPlumbing(
    arcs.filter((arc) => arc !== skipped).map((arc) => (arc.from === skipped.to ? bypass(arc) : arc)),
  );
}

/** Splits the arcs into chains, inside which nothing branches and nothing is to be cut. */
function chainsOf(arcs: Arc[]): Arc[][] {
  const touching = (vertex: Vertex) => arcs.filter((arc) => arc.from === vertex || arc.to === vertex).length;
  const chains: Arc[][] = [];
  for (const arc of arcs) {
    const chain = chains.at(-1);
    const last = chain?.at(-1);
    if (chain && last?.to === arc.from && touching(arc.from) === 2 && !arc.cut && !last.cut) chain.push(arc);
    else chains.push([arc]);
  }
  return chains;
}

/** Puts one vertex in place of those that the arcs from `start` to before `end` lead to. */
function collapse(chain: Arc[], start: number, end: number, name: string, repeats: string): Arc[] {
  const vertex = { name, block: false, repeats };
  return chain.flatMap((arc, i) => {
    if (i === start) return { ...arc, to: vertex };
    if (i === end) return { ...arc, from: vertex };
    return i > start && i < end ? [] : arc;
  });
}

function foldRepeats(chain: Arc[]): Arc[] {
  // The chain's last vertex may branch, so it stays.
  const shapes = chain.slice(0, -1).map((arc) => arc.to.name);
  for (let start = 0; start < shapes.length; start++) {
    for (let period = 1; period <= LONGEST_PERIOD; period++) {
      let end = start + period;
      while (end < shapes.length && shapes[end] === shapes[end - period]) end++;
      const times = Math.floor((end - start) / period);
      if (times < FEWEST_REPEATS) continue;
      const name = shapes.slice(start, start + period).join(" → ");
      const folded = collapse(chain, start, start + times * period, name, `× ${times}`);
      return [...folded.slice(0, start + 1), ...foldRepeats(folded.slice(start + 1))];
    }
  }
  return chain;
}

function foldMiddle(chain: Arc[]): Arc[] {
  if (chain.length <= LONGEST_CHAIN) return chain;
  const end = chain.length - KEPT_AT_ENDS;
  return collapse(chain, KEPT_AT_ENDS, end, "…", `${end - KEPT_AT_ENDS} more steps`);
}

export function fold(arcs: Arc[]): Arc[] {
  return chainsOf(withoutPlumbing(arcs)).flatMap((chain) => foldMiddle(foldRepeats(chain)));
}
