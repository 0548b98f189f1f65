// What report/web/html.cc and report/json/diff_json.cc put into the page. Sizes are bytes.

export const HOST_KINDS = ["private", "file", "shared", "pinned"] as const;
export const KINDS = [...HOST_KINDS, "device"] as const;
export type Kind = (typeof KINDS)[number];

/** What a row of the account is, in the order in which they pile up over time. */
export const SORTS = [
  "blocks",
  "file",
  "objects",
  "small_blocks",
  "pool",
  "freed",
  "runtime",
  "whoholds",
  "unknown",
] as const;
export type Sort = (typeof SORTS)[number];

export type Resident = Record<Kind | "total", number>;
export type Sample = Resident & { seconds: number };

export interface Frame {
  function: string;
  file: string;
  line: number;
  module: string;
  python: boolean;
  inlined: boolean;
  user: boolean;
  source?: string;
}

export interface Place {
  role: string;
  file: string;
  line: number;
  function: string;
  source: string;
  /** What the program said through the API. */
  scopes?: string[];
  labels?: string[];
}

export interface Site extends Place {
  /** Indices into Report.frames, innermost first. */
  stack: number[];
}

export interface Drawing {
  nodes: { name: string; block: boolean }[];
  edges: { from: number; to: number; label: string; cut: boolean }[];
}

export interface Stage {
  memory: Kind | "disk";
  role: "original" | "copy" | "";
  arrival: string;
  path: string;
  /** As much of the path as tells it from the others. */
  name: string;
  site?: Site;
  lifetime?: { born: number; ended: number; freed: boolean };
}

export type Point = [seconds: number, bytes: number];

export interface Flow {
  stages: Stage[];
  held_twice: Point[];
  holders: Drawing;
}

export interface Finding {
  kind: string;
  level: string;
  bytes: number;
  memory: string;
  count: number;
  detail: string;
  circumstances: string;
  evidence: string;
  advice: string;
  holders: string[];
  /** For each of `holders`, the side of a second copy that it leads to. */
  held_sides: Stage["role"][];
  /** How many more there are than the lists of these names hold. */
  omitted: Record<"sites" | "holders" | "files" | "tensors", number>;
  /** It is a cycle of native pointers, which no collector frees. */
  saving: string;
  counted_pointers: boolean;
  cut: string;
  freed_by_cut: number;
  view_commit: number;
  graph: Drawing;
  files: string[];
  tensors: string[];
  pids: number[];
  ranks: number[];
  device: string;
  sites: Site[];
  flow?: Flow;
}

export interface Usage {
  rss: number;
  uss: number;
  pss: number;
}

export interface Process {
  pid: number;
  parent: number | null;
  host: string;
  rank: number | null;
  label: string;
  command: string;
  ending: string;
  blocks_seen: number;
  commit: number | null;
  peak: Resident;
  usage: Record<"base" | "peak" | "final", Usage>;
  /** Empty for all but the largest processes. */
  timeline: Sample[];
}

export interface Holder {
  bytes: number;
  memory: string;
  count: number;
  role: string;
  freed_by_dropping: number;
  holders: string[];
  sites: Site[];
}

export interface AccountRow {
  what: Sort;
  title: string;
  bytes: number;
  memory: Kind;
  role: string;
  /** A package, a library, an allocator or a file's path. */
  name: string;
  /** "main", "worker (3 processes)", or empty for a row of the whole run. */
  process: string;
  imported: boolean;
  estimated: boolean;
  count: number;
  holders: string[];
  /** When they were seen, if not at the peak. */
  holders_seconds: number | null;
  parts: { name: string; bytes: number }[];
  sites: Site[];
  /** These two say which GPU a row is of. */
  device?: string;
  host?: string;
}

export interface Fragmentation {
  free: number;
  text: string;
  pins: { keeps: number; segments: number; bytes: number; holders: string[]; site: Site }[];
  segment_count: number;
  /** Those with the most free bytes. `pin` is an index into `pins`. */
  segments: { bytes: number; free: number; tensors: { offset: number; bytes: number; pin: number | null }[] }[];
}

export interface FileUse {
  path: string;
  /** As much of the path as tells it from the others. */
  name: string;
  format: string;
  access: string;
  size: number;
  used: number;
  mapped: number;
  copied: number;
  peak_ratio: number;
  view_commit: number;
  notes: string[];
}

export interface Commit {
  peak: number;
  from_system: boolean;
  copy_on_write: number;
  seconds: number;
  lines: Holder[];
}

export interface ScopeUse {
  name: string;
  blocks: number;
  allocated: number;
  at_peak: number;
}

export interface Coverage {
  what: string;
  observed: boolean;
  why: string;
}

export interface Device {
  name: string;
  host: string;
  model: string;
  peak: number;
  in_tensors: number;
  cached: number;
  split_up: number;
  workspaces: number;
  fragmentation: Fragmentation | null;
  by_kind: Record<string, number>;
  final: number;
  nvml: {
    whole_device: boolean;
    capacity: number;
    base: number;
    peak: number;
    final: number;
    remainder: number;
    mean_utilisation: number;
    peak_utilisation: number;
  } | null;
}

export interface GraphSite {
  site: Site;
  device: string;
  captures: number;
  live: number;
  most_live: number;
  replays: number;
  pool_bytes: number;
  static_bytes: number;
}

export interface OutOfMemory {
  device: string;
  pid: number;
  seconds: number;
  requested: number;
  in_use: number;
  cached: number;
  free: number | null;
  capacity: number | null;
  count: number;
  advice: string[];
  /** Indices of the findings that would have made room. */
  findings: number[];
  account: AccountRow[];
  fragmentation: Fragmentation | null;
  site: Site;
}

export interface RankPeak {
  rank: number;
  host: string;
  peak: number;
  differs: string;
}

export interface Segments {
  made_by: string[];
  received_by: string[];
  count: number;
  bytes: number;
  most_at_once: number;
  pinned_bytes: number;
  holders: string[];
  sites: Site[];
}

export interface Unfinished {
  pid: number;
  label: string;
  state: string;
  limit: number;
  live_blocks: number;
  live_bytes: number;
  live: Holder[];
  holders: Holder[];
  snapshot_age: number;
}

export interface Profile {
  pid: number;
  host: string;
  /** What has no stack. */
  unattributed: number;
  /** `bytes` is in the order of KINDS. `folded` counts the small stacks that an entry stands for. */
  allocations: { stack: number[]; folded: number; bytes: number[] }[];
}

export interface Report {
  page: "report";
  generator: string;
  command: string;
  ending: string;
  exit: { code: number | null; signal: number | null };
  peak: Resident;
  peak_seconds: number;
  peak_site: Site | null;
  account: AccountRow[];
  commit: Commit | null;
  processes: Process[];
  findings: Finding[];
  suppressed: number;
  holders: Holder[];
  teardown_holders: Holder[];
  files: FileUse[];
  scopes: ScopeUse[];
  coverage: Coverage[];
  timeline: (Sample & { account: Partial<Record<Sort, number>> })[];
  devices: Device[];
  cuda_graphs: GraphSite[];
  out_of_memory: OutOfMemory | null;
  pinned: Pick<Device, "peak" | "by_kind" | "final"> | null;
  ranks: RankPeak[];
  segments: Segments[];
  unfinished: Unfinished[];
  collections: { pid: number; seconds: number; count: number; bytes: number }[];
  profiles: Profile[];
  frames: Frame[];
  /** Executables and libraries that are no longer as they ran. */
  missing_modules: string[];
}

export interface Paired<T> {
  before: T | null;
  after: T | null;
}

export type BriefFinding = Pick<
  Finding,
  "kind" | "level" | "bytes" | "memory" | "detail" | "holders" | "held_sides" | "advice"
> & {
  sites: Place[];
};

export type Change = Paired<BriefFinding> & { status: string };

export interface Diff {
  page: "diff";
  generator: string;
  before: { name: string; peak: Resident };
  after: { name: string; peak: Resident };
  peak_change: number;
  predicted_saving: number;
  account: { title: string; before: number; after: number }[];
  changes: Change[];
  processes: Paired<Usage & { label: string; count: number }>[];
  process_cost: { label: string; bytes: number } | null;
  devices: Paired<Pick<Device, "name" | "host" | "peak">>[];
  files: (Paired<Pick<FileUse, "path" | "access" | "mapped" | "copied" | "peak_ratio">> & { name: string })[];
  caveats: string[];
}
