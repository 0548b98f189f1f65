// Turns a process's stacks at its peak into the tree that the flame graph draws.

import { type Frame, KINDS, type Profile, type Report } from "./data";
import { place } from "./format";
import { isInterpreter, libraryOf, runsOf } from "./frames";
import { memoryMeaning, memoryName } from "./glossary";
import { framesOf, whereIs, whyUnnamed } from "./site";

interface Step {
  name: string;
  /** "train.py:12", if the name starts with that. */
  line?: string;
  detail: string;
  /** One of page.css's flame colours. */
  style: "python" | "native" | "library" | "plain";
}

export interface Branch extends Step {
  value: number;
  children: Branch[];
}

function frameStep(report: Report, frame: Frame): Step {
  const where = `${whereIs(frame)}  ${whyUnnamed(report, frame.function, frame.module)}`.trim();
  if (!frame.user) return { name: frame.function || "?", detail: where, style: "library" };
  return {
    name: frame.line > 0 ? `${place(frame)}  ${frame.source ?? frame.function}` : frame.function || "?",
    line: frame.line > 0 ? place(frame) : undefined,
    detail: `in ${frame.function}, ${where}`,
    style: frame.python ? "python" : "native",
  };
}

/** A run of library frames, outermost first, is named after the call that led into it. */
function libraryStep(report: Report, run: Frame[]): Step[] {
  const entry = run.find((frame) => frame.python) ?? run.find((frame) => !isInterpreter(frame)) ?? run.at(-1);
  if (!entry) return [];
  const library = libraryOf(entry);
  const call = entry.function.replace(/(?<=\w)[(<].*/, "");
  const name = library === "importlib" ? "import" : call.startsWith("0x") ? library : `${library}: ${call}`;
  const detail = `library frames, folded  ${whyUnnamed(report, entry.function, entry.module)}`.trim();
  return [{ name, detail, style: "library" }];
}

function stepsOf(report: Report, stack: number[], unfolded: boolean): Step[] {
  const outermostFirst = framesOf(report, stack).reverse();
  const step = (frame: Frame) => frameStep(report, frame);
  if (unfolded) return outermostFirst.map(step);
  const runs = runsOf(outermostFirst);
  // What comes before the user's first frame only starts the program or the thread.
  if (runs.length > 1 && runs[0]?.[0]?.user === false) runs.shift();
  return runs.flatMap((run) => (run[0]?.user ? run.map(step) : libraryStep(report, run)));
}

export function flameTree(report: Report, profile: Profile, onDevice: boolean, unfolded: boolean): Branch {
  const root: Branch = {
    name: onDevice ? "On GPUs" : "With a stack",
    detail: "",
    style: "plain",
    value: 0,
    children: [],
  };
  const indices = new Map<Branch, Map<string, Branch>>();
  const add = (steps: Step[], size: number) => {
    let branch = root;
    root.value += size;
    for (const step of steps) {
      const index = indices.get(branch) ?? new Map<string, Branch>();
      indices.set(branch, index);
      const key = `${step.name}\n${step.detail}`;
      let child = index.get(key);
      if (!child) {
        child = { ...step, value: 0, children: [] };
        index.set(key, child);
        branch.children.push(child);
      }
      child.value += size;
      branch = child;
    }
  };
  for (const { stack, folded, bytes: sizes } of profile.allocations) {
    const steps = stepsOf(report, stack, unfolded);
    if (folded > 0) steps.unshift({ name: "small stacks", detail: "each too narrow to draw", style: "plain" });
    KINDS.forEach((kind, i) => {
      const size = sizes[i] ?? 0;
      if (size === 0 || (kind === "device") !== onDevice) return;
      add(onDevice ? steps : [{ name: memoryName(kind), detail: memoryMeaning(kind), style: "plain" }, ...steps], size);
    });
  }
  return root;
}
