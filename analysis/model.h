// What analysis concludes about a run: plain values, which the reports render.
// Strings come from the watched program and may hold any bytes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "analysis/terms.h"
#include "recording/format/effort_format.h"

namespace whoholds::recording {
struct Recording;
}  // namespace whoholds::recording

namespace whoholds::analysis {

struct Frame {
  std::string function;
  std::string file;  // Empty without debug information.
  int line = 0;
  std::string module;  // The executable or library of a native frame.
  bool python = false;
  bool inlined = false;
  bool user = false;      // Outside the standard library and installed packages.
  std::string owner{};    // The class of a Python method, if that is known.
  std::string package{};  // The installed one that a Python function is in.
};

// The user's own line for one role, with the stack it was picked from.
struct Site {
  SiteRole role{};
  std::string file;
  int line = 0;
  std::string function;
  std::string source;        // The text of the line, if its file can be read.
  std::vector<Frame> stack;  // Innermost first.

  // What the program said through the API.
  std::vector<std::string> scopes;  // Outermost first.
  std::vector<std::string> labels;
  std::vector<std::string> owners;
};

// The objects and references that a finding is about.
struct Drawing {
  struct Node {
    std::string name;
    bool is_block = false;
  };
  struct Edge {
    size_t from = 0;
    size_t to = 0;
    std::string label;
    bool cut = false;
  };

  std::vector<Node> nodes;
  std::vector<Edge> edges;
};

// A function of an installed package.
struct LibraryCall {
  std::string package;
  std::string function;
};

// What the sentences of a finding are made from, beyond its other fields.
struct Facts {
  // The largest copy of a second_copy.
  struct Copy {
    uint8_t relation = 0;
    recording::DType source_type{};
    recording::DType destination_type{};
    bool is_tensor = false;
    bool touches_device = false;
    bool shares_ram = false;  // That device takes its memory from the host's.
    bool was_compared = false;
    bool open = false;               // The process never reached the end of it.
    bool loads_state = false;        // torch's load_state_dict made it.
    bool is_one_block = false;       // So the original is whole until all of the copy is.
    bool original_is_users = false;  // The library that made the copy did not make that too.

    bool Is(recording::Relation what) const { return (relation & what) != 0; }
  } copy;

  std::string outlived_scope;
  LibraryCall library;  // The one whose fault it is, if it is not the user's own.
  std::string owner;    // The class that is to be closed, or the path to what is to be reset.
  uint64_t extrapolated_bytes = 0;   // In blocks that came after the snapshot.
  bool has_several_holders = false;  // No one of them is enough to drop.
  Sort sort{};                       // Of what grew,
  std::string items;                 // and its types.
  uint32_t drop_before = 0;  // The line, if an unused variable cannot go right after its last use.
  bool is_still_growing = false;
  bool is_of_one_dnn = false;   // Its cache pins freed memory.
  uint32_t thread_arenas = 0;   // If the freed memory is spread over several.
  double bytes_per_second = 0;  // Of growth.
  uint64_t collections = 0;     // Those that freed a cycle's blocks.
  bool has_uncollected = false;
  bool scanned_at_end = false;      // The scan for pointers was the one at the program's end.
  bool has_sampled_stacks = false;  // Small blocks were shared out among lines by samples.
  uint64_t launches = 0;            // Of a graph, after its memory was freed.
  bool graph_lost_memory = false;
  bool has_changed = false;  // What several processes loaded, since it was loaded.
  uint64_t processes = 0;    // Those that hold a fork_copy, in one rank or host.

  // These are added to what any detector found.
  uint64_t merged_count = 0;       // The part of `count` that came from merging other findings.
  std::string scope;               // The innermost around its first site.
  std::vector<std::string> hosts;  // Those that it was found on.
  uint64_t job_ranks = 0;          // How many the whole job has.
  uint64_t job_hosts = 0;
};

struct Words {
  std::string detail;  // A short phrase for the headline: "8 tensors, cast from f32 to bf16".
  std::string evidence;
  std::string advice;
};

// Bytes that would not be there, for that time, if a finding were mended.
struct HeldSpan {
  const recording::Recording* image = nullptr;
  recording::Period<recording::MachineTime> time;
  uint64_t bytes = 0;
};

// What a detector says about when its finding's memory was held. analysis/worth/ weighs that.
struct Burden {
  using Stacks = std::set<std::pair<const recording::Recording*, recording::StackId>>;

  std::vector<HeldSpan> spans;
  double share_of_run = 0;  // Of its process's life, for which one piece of it was held.
  bool lasts_to_end = false;
  bool is_librarys = false;        // A working copy, which may be how the library has to work.
  bool is_passing = false;         // Such a copy that is gone again, which fails no check.
  bool counts_regardless = false;  // It is a fault whatever a fix would save.
  Stacks stacks;                   // That allocated it.
  Stacks originals;                // Of a copy.
};

// What mending a finding would do to the peak of its kind of memory, after those before it.
struct Saving {
  uint64_t bytes = 0;
  uint64_t peak_before = 0;
  std::optional<Site> next_peak;  // The line that would then set it, if that is another.
};

struct Finding {
  Kind kind{};
  Cause cause{};
  Level level{};
  Memory memory{};
  uint64_t bytes = 0;  // The most at one time.
  uint64_t count = 0;  // How many buffers, or how many repeats of a cycle.
  double seconds = 0;  // How long the bytes were held.
  bool at_peak = false;
  std::vector<Site> sites;
  std::vector<std::string> holders;
  std::vector<std::string> files;
  std::vector<std::string> tensors;  // A few of them: "layers.0.qkv bf16[12288, 4096]".
  std::vector<int64_t> pids;
  std::string cut;  // The one reference to drop, if there is one.
  uint64_t freed_by_cut = 0;
  Drawing drawing;
  std::string device;          // "cuda:0", if the memory is a device's.
  std::vector<int64_t> ranks;  // Those that it was found in.
  uint64_t view_commit = 0;    // What Windows charges for the copy-on-write view that was copied.
  std::map<std::string, SiteRole> side_held;  // For a second copy, by its paths in `holders`.
  // How many more there are than the lists of these names hold.
  struct Omitted {
    uint64_t sites = 0;
    uint64_t holders = 0;
    uint64_t files = 0;
    uint64_t tensors = 0;
  } omitted;
  Facts facts;
  uint64_t total_bytes = 0;  // Of a cycle, in all collections together. Zero for the others.
  Burden burden;
  Saving saving;
  uint64_t at_refusal = 0;  // What it held when a GPU last refused a request.
  bool is_proven = false;   // Its evidence is whole, whether or not it matters.
  // A finding read back from report.json has its sentences, in place of a cause and facts.
  std::optional<Words> saved_words;
};

// Resident bytes. `unattributed` is the part of them that the account calls unknown.
struct Peak {
  uint64_t private_bytes = 0;
  uint64_t file = 0;
  uint64_t shared = 0;
  uint64_t pinned = 0;
  uint64_t device = 0;
  uint64_t unattributed = 0;

  uint64_t HostTotal() const { return private_bytes + file + shared + pinned; }
};

struct SnapshotCost {
  Moment moment{};
  bool whole_heap = false;
  bool cut_short = false;
  uint64_t objects = 0;
  double seconds = 0;
};

// What was resident at one time.
struct Sample {
  double seconds = 0;  // Since the run began.
  Peak bytes;
  std::optional<recording::BytesBySort> by_sort{};  // Only in the run's own timeline.
};

struct Usage {
  uint64_t rss = 0;
  uint64_t uss = 0;
  uint64_t pss = 0;
};

// One process image: a process that calls exec appears once for each program it ran.
struct Process {
  int64_t pid = 0;
  std::optional<int64_t> parent;  // Only if the parent was watched too.
  std::string host;
  std::optional<int64_t> rank;
  std::vector<std::string> command;
  uint64_t blocks_seen = 0;
  Ending ending{};  // Unknown if it was killed or still runs.
  Peak peak;
  uint64_t shim_bytes = 0;  // The shim's own resident private memory, at its most.
  std::vector<SnapshotCost> snapshots;
  std::string label;  // "main", "rank 1", "DataLoader worker 3", ...
  Usage base;
  Usage most;
  Usage last;
  std::vector<Sample> timeline;
  std::optional<uint64_t> commit;  // On Windows, its highest commit charge.
};

struct Holder {
  uint64_t bytes = 0;
  Memory memory{};
  std::vector<Site> sites;
  std::vector<std::string> holders;
  uint64_t count = 0;  // Of blocks; zero for a row that no snapshot saw.
  HolderRole role{};
  uint64_t freed_by_dropping = 0;  // The variable that the path starts at.
};

// A part of the peak.
struct AccountRow {
  struct Part {
    std::string name;
    uint64_t bytes = 0;
  };

  Sort what{};
  Memory memory{};
  Detail detail{};
  uint64_t bytes = 0;
  uint64_t count = 0;  // Of blocks or objects; zero if it is not known.
  HolderRole role{};
  std::string name;  // Of a package, a library, an allocator or a file.
  bool imported = false;
  bool estimated = false;
  bool is_folded = false;  // It stands for many small rows.
  std::optional<int64_t> pid;
  std::string process;
  std::vector<std::string> holders;
  std::optional<double> holders_seconds;  // When they were seen, if that was not at the peak.
  std::vector<Part> parts;                // Types, modules or packages, largest first.
  std::vector<Site> sites;
};

// How the free bytes of torch's cache lay among its tensors.
struct Fragmentation {
  // The tensors of one line that keep segments from going back to the driver. A segment counts for
  // the one of its tensors that lived longest.
  struct Pin {
    uint64_t keeps = 0;  // Free bytes.
    uint64_t segments = 0;
    uint64_t bytes = 0;  // Their own.
    Site site;
    std::vector<std::string> holders;
  };
  struct Segment {
    // Neighbouring tensors, and the index of their line among the pins.
    struct Stretch {
      uint64_t offset = 0;
      uint64_t bytes = 0;
      std::optional<size_t> pin;
    };
    uint64_t bytes = 0;
    uint64_t free = 0;
    std::vector<Stretch> tensors;
  };

  uint64_t free = 0;
  uint64_t largest_free = 0;
  uint64_t split_up = 0;  // The part of `free` in segments that have a tensor.
  // By how much less torch would have reserved with expandable segments. Empty if it had those.
  std::optional<uint64_t> expandable_saves;
  std::vector<Pin> pins;          // Those that keep most come first.
  std::vector<Segment> segments;  // Those with the most free bytes.
  uint64_t segment_count = 0;
};

struct FileUse {
  std::string path;
  std::string format;  // "safetensors", "gguf", "zip", ... or empty
  Access access{};
  uint64_t size = 0;
  uint64_t used = 0;
  uint64_t mapped = 0;
  uint64_t copied = 0;
  double peak_ratio = 0;
  std::vector<std::string> notes;  // What the figures leave out.
  uint64_t view_commit = 0;        // The most that Windows charged for its copy-on-write views.
};

// What Windows had promised to back with memory or the paging file, when that was most.
struct Commit {
  uint64_t peak = 0;
  bool from_system = false;  // Otherwise it is the sum of the followed blocks, and a lower bound.
  uint64_t copy_on_write = 0;
  double seconds = 0;
  std::vector<Holder> lines;  // Largest first.
};

// What was allocated in the scopes, phases and allocator tags of one name.
struct ScopeUse {
  std::string name;
  uint64_t blocks = 0;
  uint64_t allocated = 0;
  uint64_t at_peak = 0;  // Resident.
};

struct Coverage {
  std::string what;
  bool observed = false;
  std::string why;
  bool is_moot = false;  // There was nothing of the kind, or too little to change the answer.
};

// A process that has no recording.
struct Unwatched {
  int64_t pid = 0;
  std::string host;
  std::string program;
  std::string why;
  std::optional<uint64_t> peak;  // Resident. Empty if no launcher saw it.
};

// A gap that could hide a finding.
struct BlindSpot {
  std::string why;
  Hidden hides{};
  std::optional<uint64_t> bytes;  // The most that it could hide. Empty if there is no telling.
  std::optional<int64_t> pid;
};

struct Exit {
  std::optional<int64_t> code;  // Both are empty if nobody saw the program end.
  std::optional<int> signal;
};

using BytesByKind = std::vector<std::pair<recording::DeviceKind, uint64_t>>;

// Bytes of one GPU.
struct Device {
  std::string name;  // "cuda:0"
  std::string host;
  std::string model;
  // At the device's peak, in the watched processes.
  uint64_t peak = 0;
  uint64_t in_tensors = 0;
  uint64_t cached = 0;    // Free in torch's pool.
  uint64_t split_up = 0;  // The part of `cached` that shares a segment with a live tensor.
  uint64_t workspaces = 0;
  BytesByKind by_kind;
  uint64_t last = 0;
  BytesByKind last_by_kind;
  std::string uuid;  // As NVML spells it.

  // What the driver says through NVML.
  struct Polled {
    bool whole_device = false;  // It could not tell our processes from others.
    uint64_t capacity = 0;
    uint64_t base = 0;
    uint64_t peak = 0;
    uint64_t last = 0;
    uint64_t remainder = 0;  // Of the peak, what no allocation explains.
    double mean_utilisation = 0;
    double peak_utilisation = 0;
  };
  std::optional<Polled> polled;
  std::vector<AccountRow> account{};  // Adds up to `peak`, and the driver's remainder.
  std::optional<Fragmentation> fragmentation{};
  // Only if it takes its memory from the host's RAM: the most that both had there at one time.
  std::optional<uint64_t> peak_with_host{};
  std::vector<std::pair<double, uint64_t>> course{};  // Seconds and bytes, for the live view.
};

// The CUDA graphs that one line captured.
struct GraphSite {
  Site site;
  std::string device;
  uint64_t captures = 0;
  uint64_t live = 0;  // When one was last made or launched.
  uint64_t most_live = 0;
  uint64_t replays = 0;
  uint64_t pool_bytes = 0;
  uint64_t static_bytes = 0;
};

struct OutOfMemory {
  std::string device;
  int64_t pid = 0;
  double seconds = 0;
  uint64_t requested = 0;
  uint64_t in_use = 0;
  uint64_t cached = 0;
  uint64_t count = 0;  // Of failed requests; this is the last.
  Site site;
  std::vector<Holder> holders;
  std::optional<recording::Room> room{};
  uint64_t lacking = 0;               // With that much less in use, it would have been granted.
  std::vector<AccountRow> account{};  // With `room`, it adds up to what was not free.
  std::optional<Fragmentation> fragmentation{};

  // What the advice rests on.
  struct Facts {
    bool hit_limit = false;  // The GPU had room, but torch was set to leave it.
    bool expandable_fits = false;
    bool shares_ram = false;
    bool is_in_step = false;  // In a forward or backward pass.
    bool is_in_optimizer = false;
    bool is_in_foreach = false;  // The optimizer was working on all parameters at once.
    bool has_trained = false;    // The process has run a backward pass,
    bool is_training = false;    // also over what this call makes.
    uint64_t activations = 0;
    uint64_t by_batch = 0;  // All that grows with the batch, the request included.
  } facts{};
};

struct RankPeak {
  int64_t rank = 0;
  std::string host;
  uint64_t peak = 0;    // Of private memory, its workers' included.
  std::string differs;  // How it stands out from the other ranks, if it does.
};

// The shared-memory segments that one line made and another, in another process, mapped.
struct Segments {
  std::vector<std::string> made_by;  // Labels of processes.
  std::vector<std::string> received_by;
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t most_at_once = 0;  // In one receiver.
  uint64_t pinned_bytes = 0;  // Copied on from them into pinned memory.
  std::vector<Site> sites;
  std::vector<std::string> holders;
};

// A process whose recording has no end.
struct Unfinished {
  int64_t pid = 0;
  std::string host;
  std::string label;
  ProcessState state{};
  uint64_t limit = 0;  // The memory limit that it was near, if any.
  uint64_t live_blocks = 0;
  uint64_t live_bytes = 0;
  std::vector<Holder> live;     // By line, in resident bytes.
  std::vector<Holder> holders;  // At its last snapshot,
  double snapshot_age = 0;      // which came this many seconds before its last event.
};

// The memory of a process that still runs.
struct Present {
  std::vector<AccountRow> account;
  std::vector<Device> devices;  // Of each, the name, `last` and the account.
  std::vector<Holder> holders;
};

struct Report {
  std::vector<std::string> command;
  Exit exit;
  Peak peak;
  std::optional<Site> peak_site;
  std::vector<AccountRow> account;  // Largest first.
  std::vector<Process> processes;
  std::vector<Finding> findings;        // Those whose fix is worth most come first.
  std::vector<Finding> minor_findings;  // Their fix would change next to nothing.
  std::vector<Holder> holders;          // At the peak, largest first.
  std::vector<Holder> teardown_holders;
  std::vector<FileUse> files;
  std::vector<ScopeUse> scopes;
  std::vector<Coverage> coverage;
  std::vector<recording::EffortRecord> effort;  // By job.
  std::vector<Sample> timeline;                 // Of all processes together.
  double peak_seconds = 0;
  std::vector<Device> devices;
  std::optional<Device> pinned;  // Host memory that the driver has locked.
  std::vector<GraphSite> cuda_graphs;
  std::optional<OutOfMemory> out_of_memory;
  std::vector<RankPeak> ranks;
  std::vector<Segments> segments;
  std::vector<Unfinished> unfinished;
  std::optional<Commit> commit;
  std::vector<Unwatched> unwatched;
  std::vector<BlindSpot> blind_spots;
};

}  // namespace whoholds::analysis
