// The records that say who holds the blocks: snapshots of objects, and what collections freed.
#pragma once

#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

enum class Moment : uint8_t {
  kGrowth,      // Just after a large allocation, perhaps in the middle of something.
  kPlateau,     // A while after one.
  kSleep,       // The program sleeps.
  kTeardown,    // The last moment at which its globals are alive.
  kCollection,  // Only the garbage of one collection.
};

enum class NodeKind : uint8_t {
  kObject,
  kBlock,
  kOpaque,  // An extension's object, which may hold memory that no edge shows.
};

enum class EdgeKind : uint8_t {
  // From the root, node zero.
  kUserRoot,     // A local or global of the user's code.
  kLibraryRoot,  // The same in a library, or a thread-local.
  kIdleRoot,     // A local of a thread that waits for work.
  kExceptionRoot,
  kNativeRoot,  // A reference that no object in the snapshot accounts for.
  // Between objects.
  kReference,
  kAttributes,  // To a __dict__.
  kClass,
  kKey,
  kClosure,
  kFrame,   // From a traceback.
  kGradFn,  // From a tensor to its autograd node.
  kSaved,   // From an autograd node to a tensor that backward will read.
  kBase,    // From a view to what it is a view of.
  kTwin,    // Between a C++ object and its Python wrapper, which count as one.
  // To a block.
  kOwns,
  kPointsInto,  // Which may or may not be what keeps it alive.
};

constexpr bool IsRoot(EdgeKind kind) { return kind <= EdgeKind::kNativeRoot; }

// Methods by which an object may be told to let go of what it holds.
enum Method : uint8_t { kClose = 1, kReset = 2, kFinalizer = 4 };

struct GraphNode {
  uint32_t name = 0;  // An index into the texts, of which the first is empty.
  NodeKind kind = NodeKind::kObject;
  uint8_t methods = 0;   // Those of Method that its class has.
  uint16_t package = 0;  // The text that names its class's top-level package, if that is known.
  uint64_t view_address = 0;  // For a tensor or array, its first element and its own bytes.
  uint64_t view_bytes = 0;
};
static_assert(sizeof(GraphNode) == 24);

struct GraphEdge {
  uint32_t from = 0;
  uint32_t to = 0;
  uint32_t label = 0;
  EdgeKind kind = EdgeKind::kReference;
  // In a long chain of like objects, the further steps that this edge stands for. Lowest byte
  // first.
  std::array<uint8_t, 3> repeats{};

  static constexpr uint32_t kMostRepeats = (1 << 24) - 1;
  constexpr uint32_t Repeats() const { return repeats[0] | (repeats[1] << 8) | (repeats[2] << 16); }
  constexpr void SetRepeats(uint32_t count) {
    repeats = {static_cast<uint8_t>(count), static_cast<uint8_t>(count >> 8),
               static_cast<uint8_t>(count >> 16)};
  }
};
static_assert(sizeof(GraphEdge) == 16);

enum Fate : uint8_t {
  kUsedByBackward = 1,
  kOutlivedBackward = 2,  // Some backward pass ran between the snapshot and its end.
  kCollected = 4,
  kFromFile = 8,
  kMapping = 16,
  kFromBeforeWatch = 32,
};

// A block in a snapshot. `died` and `fate` are updated in place.
struct HeldBlock {
  BlockId id{};
  uint64_t size = 0;
  BytesByMemory resident{};
  ProgramTime born{};
  ProgramTime died{};
  StackId stack{};
  uint32_t node = 0;
  Memory memory{};
  uint8_t fate = 0;
  uint8_t gpu = 0;  // See GpuNumberOf.
  std::array<uint8_t, 5> reserved{};
};
static_assert(sizeof(HeldBlock) == 88);

// Tail: the blocks, the nodes, the edges, then the texts.
struct SnapshotRecord {
  static constexpr RecordType kType = RecordType::kSnapshot;
  uint32_t id = 0;
  Moment moment{};
  uint8_t whole_heap = 0;  // Otherwise it covers what threads and the user's modules reach.
  uint8_t cut_short = 0;   // Some of those objects are missing. Their references are kNativeRoots.
  uint8_t at_refusal = 0;  // The first after a GPU refused a request.
  ProgramTime time{};
  uint64_t pause = 0;
  uint64_t objects_visited = 0;
  uint32_t block_count = 0;
  uint32_t node_count = 0;
  uint32_t edge_count = 0;
  uint32_t reserved_too = 0;
};
static_assert(sizeof(SnapshotRecord) == 48);

// A variable of the user's that no path through the bytecode reads again. It follows its snapshot.
// Tail: the function, its file.
struct DeadVariableRecord {
  static constexpr RecordType kType = RecordType::kFirstOfAccount + 4;
  uint32_t snapshot = 0;
  uint32_t edge = 0;       // Its index there.
  uint32_t line = 0;       // That the function was at.
  uint32_t last_use = 0;   // A later line is from the last round of a loop.
  uint32_t dead_from = 0;  // The line after that, unless another path from there reads it.
};

// The blocks from one stack that only a collection freed. Updated in place.
struct CollectedRecord {
  static constexpr RecordType kType = RecordType::kCollected;
  StackId stack{};
  uint32_t snapshot = 0;  // The garbage of one of those collections; zero if none was read.
  BlockId block{};        // The one in that snapshot.
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t collections = 0;
  uint64_t oldest = 0;       // The longest that one of them had lived.
  uint64_t peak_serial = 0;  // Of the latest peak at which one was alive.
  Memory memory{};
  std::array<uint8_t, 7> reserved{};
  uint64_t most_at_once = 0;
  uint64_t at_peak = 0;  // Alive at the peak of `peak_serial`.
};
static_assert(sizeof(CollectedRecord) == 80);

}  // namespace whoholds::recording
