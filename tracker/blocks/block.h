// The nodes and edges of the allocation graph.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"

#include "recording/format/device_format.h"
#include "recording/format/format.h"
#include "tracker/blocks/interval_map.h"
#include "tracker/blocks/layout.h"
#include "tracker/effort/machine.h"

namespace whoholds::tracker {

using recording::Allocator;
using recording::BlockId;
using recording::Memory;
using recording::StackId;

struct Block;
struct CopySite;
struct File;

// A position inside a block. Unlike an address, it survives realloc and mremap.
struct Place {
  Block* block = nullptr;
  uint64_t offset = 0;

  Place Advanced(uint64_t bytes) const { return {block, offset + bytes}; }
  friend bool operator==(Place, Place) = default;
};

// Where in a file some bytes came from.
struct Origin {
  File* file = nullptr;
  uint64_t offset = 0;
  bool converted = false;  // Cast or reordered on the way: `offset` is only where they began.

  Origin Advanced(uint64_t bytes) const {
    return {file, converted ? offset : offset + bytes, converted};
  }
  friend bool operator==(Origin, Origin) = default;
};

// Says that part of one live block is a copy of part of another. A byte is the destination of at
// most one edge, so no byte is counted twice.
struct CopyEdge {
  // One row found in both blocks.
  struct Match {
    uint64_t source = 0;
    uint64_t destination = 0;
  };
  static constexpr uint64_t kMatchSize = 128;

  Block* source = nullptr;
  Block* destination = nullptr;
  Range from;  // Offsets.
  Range to;
  StackId stack{};
  uint8_t relation = 0;          // recording::Relation
  ProgramTime since{};           // Since when the bytes have been held twice.
  ProgramTime opened{};          // From when they count toward this edge and not an earlier one.
  std::optional<Layout> layout;  // Empty for a plain copy, byte for byte.
  std::vector<Match> matches;    // Instead of a layout, for gathered rows.
  uint64_t gathered_bytes = 0;
  bool presumed = false;  // The source maps the right part of a file, but may never be read.

  // Kept by the graph and the ledger.
  uint64_t id = 0;
  CopySite* site = nullptr;
  uint64_t open_bytes = 0;
  uint64_t equal_bytes = 0;
  uint64_t whole_bytes = 0;
  ProgramTime compared_whole{};  // While it was open.

  bool InvolvesDevice() const;
  bool IsPlain() const { return !layout && matches.empty(); }
  bool FillsDestination() const {
    return matches.empty() && (!layout || layout->FillsDestination());
  }
  uint64_t Bytes() const {
    if (layout) return layout->DestinationBytes();
    return matches.empty() ? to.size() : gathered_bytes;
  }
};

enum class Searched : uint8_t { kNever, kYoung, kUnfilled, kEndsOnly, kCoarsely, kDone };

// What only a mapping, a copy or an original has.
struct BlockLinks {
  std::vector<Range> pieces;  // Of a mapping, as offsets. A partial unmap leaves holes.
  IntervalMap<Origin> origins;
  absl::btree_map<uint64_t, CopyEdge*> copied_in;  // Edges that fill their range, by its end.
  std::vector<CopyEdge*> scattered_in;             // The others.
  absl::flat_hash_set<CopyEdge*> copied_out;
};

// Those of every block that has none. Never destroyed: hooks run after every destructor.
inline const BlockLinks& NoLinks() {
  static const BlockLinks* const kNone = new BlockLinks;  // NOLINT(bugprone-dynamic-*): locked
  return *kNone;
}

// A program may have millions, so it is kept small.
struct Block {
  BlockId id{};
  uint64_t address = 0;
  uint64_t size = 0;
  ProgramTime born{};
  StackId stack{};
  Memory memory = Memory::kPrivate;
  Allocator allocator = Allocator::kMalloc;
  Searched searched = Searched::kNever;
  bool moving = false;       // Inside realloc or mremap: its address means nothing.
  bool pool = false;         // An allocator's mapping, whose free parts still hold old bytes.
  bool writes_file = false;  // A shared mapping of a file: a copy into it is a save.
  bool changed = false;      // It began as a copy and was then changed.
  bool saved = false;        // It was copied into a file's mapping, so it is the original of that.

  StackId filled_by{};          // The last call that was seen to write it.
  ProgramTime counted_until{};  // When a verdict last counted it as a copy.

  // Mappings only.
  File* file = nullptr;
  uint64_t file_offset = 0;

  // The holder log's own.
  struct Holding {
    uint32_t last_sighting = 0;
    bool followed = false;
    bool scheduled = false;  // The snapshot schedule counts its size.
    bool used_by_backward = false;
    bool is_from_before_watch : 1 = false;
    bool is_collected : 1 = false;  // Known only as it is freed.

    bool WasSeen() const { return last_sighting != 0; }
    // Nothing shows that it was ever in use. If it is a side of a copy, the finding is its cycle.
    bool IsPlainGarbage() const { return is_collected && !WasSeen(); }
  };
  mutable Holding holding;

  // Device memory only.
  int8_t device = 0;
  bool unreadable = false;
  bool in_graph_pool = false;
  bool used_by_graph = false;
  uint32_t piece = 0;                                  // Its slot in the piece log.
  recording::DeviceSiteRecord* device_site = nullptr;  // Of a tensor in torch's pool.

  // When the kernel was last asked.
  struct Resident {
    uint64_t own = 0;      // Of the block's kind of memory.
    uint64_t written = 0;  // Pages of a file's mapping that became private.
  } resident;
  recording::BlockRecord* record = nullptr;
  std::unique_ptr<BlockLinks> own_links;

  const BlockLinks& links() const { return own_links ? *own_links : NoLinks(); }
  BlockLinks& EditLinks() {
    return *(own_links ? own_links : own_links = std::make_unique<BlockLinks>());
  }
  // The driver's memory on the host is pinned.
  void PutOn(int its_device) {
    memory = its_device == recording::kHost ? Memory::kPinned : Memory::kDevice;
    device = static_cast<int8_t>(its_device);
    resident.own = size;
  }
  recording::BytesByMemory ResidentByKind() const {
    recording::BytesByMemory bytes{resident.written};
    bytes[static_cast<int>(memory)] += resident.own;
    return bytes;
  }
  bool IsMapping() const {
    return allocator == Allocator::kMmap || allocator == Allocator::kTorchMmap;
  }
  // Interpreters keep small objects in mappings up to this size, dead ones among them.
  bool IsArena() const { return IsMapping() && memory == Memory::kPrivate && size <= 2 * kMiB; }
  bool IsInHostHeap() const {
    return !IsMapping() && !IsOnDevice() && allocator != Allocator::kDriver;
  }
  bool IsOnDevice() const { return memory == Memory::kDevice; }
  // Its pages have a home outside the process, so the kernel unmaps them as it likes.
  bool IsReclaimable() const { return file != nullptr || memory == Memory::kShared; }
  Range Whole() const { return {0, size}; }
  Range AddressesOf(Range offsets) const { return offsets.Rebase(0, address); }
  bool HasEdges() const {
    return own_links && (!own_links->copied_in.empty() || !own_links->scattered_in.empty() ||
                         !own_links->copied_out.empty());
  }
};
static_assert(sizeof(Block) <= 128);

inline bool CopyEdge::InvolvesDevice() const {
  return source->IsOnDevice() || destination->IsOnDevice();
}

}  // namespace whoholds::tracker
