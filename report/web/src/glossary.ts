// What the report's terms mean, for someone who meets them here first.

import { capitalised } from "./format";

const MEMORY: Record<string, [name: string, meaning: string]> = {
  private: ["Private", "Belongs to the program alone"],
  file: ["File-backed", "Mapped files and code; the kernel can take it back"],
  shared: ["Shared", "Seen by several processes"],
  pinned: ["Pinned", "Locked in RAM for the GPU"],
  device: ["GPU", "On a device"],
};

const FINDINGS: Record<string, string> = {
  second_copy: "The same values were in memory twice at the same time. One of the two would be enough.",
  cycle:
    "Objects that the program had finished with refer to each other, so their memory stayed until Python's " +
    "collector happened to run.",
  retained: "A stray reference keeps this memory alive after its use.",
  oversized_view: "A small view keeps the whole of a much larger buffer alive.",
  fork_copy: "Several processes each hold a private copy of the same data.",
  stale_graph: "A captured CUDA graph has outlived its use, or the memory that it works on.",
  leak: "This memory was never freed, and nothing was seen to hold it.",
};

export const memoryName = (memory: string): string => MEMORY[memory]?.[0] ?? memory;
export const memoryMeaning = (memory: string): string => MEMORY[memory]?.[1] ?? "";
export const kindName = (kind: string): string => capitalised(kind.replaceAll("_", " "));
export const kindMeaning = (kind: string): string => FINDINGS[kind] ?? "";

export function levelMeaning(level: string): string {
  return level === "confirmed" ? "The evidence shows it" : "It looks like a fault, but may be intended";
}
