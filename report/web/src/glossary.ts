// What the report's terms mean, for someone who meets them here first.

import type { Finding, Sort } from "./data";
import { capitalised } from "./format";

const MEMORY: Record<string, [name: string, meaning: string]> = {
  private: ["Private", "Belongs to the program alone"],
  file: ["File-backed", "Mapped files and code; the kernel can take it back"],
  shared: ["Shared", "Seen by several processes"],
  pinned: ["Pinned", "Locked in RAM for the GPU"],
  device: ["GPU", "On a device"],
};

const SORT_WORDS: Record<Sort, [name: string, meaning: string]> = {
  blocks: ["Large blocks", "Tensors, arrays and other large buffers"],
  objects: ["Python objects", "Small Python objects, counted under what keeps them"],
  small_blocks: ["Small blocks", "Many small allocations by native code"],
  freed: ["Freed, but kept", "The program has freed it, but the allocator has not given it back to the system"],
  pool: ["Libraries' pools", "A library took this for an allocator of its own, and may be using only a part"],
  file: ["Mapped data", "The pages of a mapped data file that were in RAM; the kernel can take them back"],
  runtime: ["Code and stacks", "The code and data of the program and its libraries, and the threads' stacks"],
  whoholds: ["whoholds", "What whoholds itself needed in the process"],
  unknown: ["Unknown", "The kernel counted it, but whoholds could not tell what it is"],
};

const POINTER_CYCLE =
  "Objects that the program had finished with own each other through counted pointers, such as std::shared_ptr. " +
  "Their counts never reach zero, so their memory is never freed.";

const FINDINGS: Record<string, string> = {
  second_copy: "The same values were in memory twice at the same time. One of the two would be enough.",
  cycle:
    "Objects that the program had finished with refer to each other, so their memory stays until Python's " +
    "garbage collector happens to run.",
  retained: "This memory is kept after its use, by a stray reference or by something that keeps growing.",
  oversized_view: "A small view keeps the whole of a much larger buffer alive.",
  fork_copy: "Several processes each hold a private copy of the same data.",
  stale_graph: "A captured CUDA graph has outlived its use, or the memory that it works on.",
  leak: "This memory was never freed, and nothing was seen to hold it.",
  unused: "A variable that is never read again still holds this memory at the peak.",
  unreleased: "The program has freed this memory, but its allocator has not given it back to the system.",
};

export const memoryName = (memory: string): string => MEMORY[memory]?.[0] ?? memory;
export const memoryMeaning = (memory: string): string => MEMORY[memory]?.[1] ?? "";
export const kindName = (kind: string): string => capitalised(kind.replaceAll("_", " "));
export const sortName = (sort: Sort): string => SORT_WORDS[sort][0];
export const sortMeaning = (sort: Sort): string => SORT_WORDS[sort][1];

export function findingMeaning(finding: Finding): string {
  return finding.counted_pointers ? POINTER_CYCLE : (FINDINGS[finding.kind] ?? "");
}

export function levelMeaning(level: string): string {
  return level === "confirmed" ? "The evidence shows it, and it matters" : "It may be intended, or not worth a fix";
}
