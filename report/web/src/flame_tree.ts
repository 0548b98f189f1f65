// Turns a process's stacks at its peak into the tree that the flame graph draws.

import { type Frame, KINDS, type Profile, type Report } from "./data";
import { bytes, place } from "./format";
import { isInterpreter, libraryOf, runsOf } from "./frames";
import { memoryMeaning, memoryName } from "./glossary";
import { framesOf, whereIs } from "./site";

interface Step {
  name: string;
  detail: string;
  /** One of page.css's flame colours. */
  style: "python" | "native" | "library" | "plain";
}

export interface Branch extends Step {
  value: number;
  children: Branch[];
}

function frameStep(frame: Frame): Step {
  if (!frame.user) return { name: frame.function || "?", detail: whereIs(frame), style: "library" };
  return {
    name: `${place(frame)}  ${frame.source ?? frame.function}`,
    detail: `in ${frame.function}, ${whereIs(frame)}`,
    style: frame.python ? "python" : "native",
  };
}

/** A run of library frames, outermost first, is named after the call that led into it. */
function libraryStep(run: Frame[]): Step[] {
  const entry = run.find((frame) => frame.python) ?? run.find((frame) => !isInterpreter(frame)) ?? run.at(-1);
  if (!entry) return [];
  const library = libraryOf(entry);
  const call = entry.function.replace(/(?<=\w)[(<].*/, "");
  const name = library === "importlib" ? "import" : call.startsWith("0x") ? library : `${library}: ${call}`;
  return [{ name, detail: "library frames, folded", style: "library" }];
}

function stepsOf(stack: Frame[], unfolded: boolean): Step[] {
  const outermostFirst = [...stack].reverse();
  if (unfolded) return outermostFirst.map(frameStep);
  const runs = runsOf(outermostFirst);
  // What comes before the user's first frame only starts the program or the thread.
  if (runs.length > 1 && runs[0]?.[0]?.user === false) runs.shift();
  return runs.flatMap((run) => (run[0]?.user ? run.map(frameStep) : libraryStep(run)));
}

export function flameTree(report: Report, profile: Profile, onDevice: boolean, unfolded: boolean): Branch {
  const root: Branch = { name: "", detail: "", style: "plain", value: 0, children: [] };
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
    const steps = stepsOf(framesOf(report, stack), unfolded);
    if (folded > 0) steps.unshift({ name: "small stacks", detail: "each too narrow to draw", style: "plain" });
    KINDS.forEach((kind, i) => {
      const size = sizes[i] ?? 0;
      if (size === 0 || (kind === "device") !== onDevice) return;
      add(onDevice ? steps : [{ name: memoryName(kind), detail: memoryMeaning(kind), style: "plain" }, ...steps], size);
    });
  }
  // The unattributed bytes have no stack, and would only narrow those that have.
  const whole = `of the process's ${bytes(root.value + profile.unattributed)}`;
  root.name = onDevice
    ? `${bytes(root.value)} on GPUs`
    : `${bytes(root.value)} ${whole}; the other ${bytes(profile.unattributed)} is unattributed`;
  return root;
}
