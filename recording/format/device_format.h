// The records of GPU and pinned memory. All are updated in place.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/format.h"
#include "recording/format/history_format.h"

namespace whoholds::recording {

// In place of a device's ordinal, for pinned memory.
inline constexpr int32_t kHost = -1;

// For a field that older recordings lack: zero is the host, or no telling.
constexpr uint8_t GpuNumberOf(int device) { return static_cast<uint8_t>(device + 1); }

enum class DeviceKind : uint8_t {
  kPlain,
  kPitched,
  kManaged,
  kPooled,
  kVirtual,
  kArray,
  kGraph,
  kUnplaced,  // Tensors in memory that no call of the driver was seen to allocate.
  kPinned,
  kRegistered,
  kImported,  // Another process's, so no part of any total.
};
inline constexpr size_t kDeviceKinds = 11;

// Who asked the driver.
enum class Owner : uint8_t {
  kProgram,
  kLibrary,    // Most likely for a pool or a workspace, whose tenants cannot be seen.
  kTorchPool,  // A segment of torch's caching allocator.
  kTensor,
};

struct DeviceBytes {
  std::array<uint64_t, 16> by_kind{};
  uint64_t total = 0;
  uint64_t torch_reserved = 0;
  uint64_t in_tensors = 0;
  uint64_t split_up = 0;

  constexpr uint64_t Cached() const {
    return torch_reserved > in_tensors ? torch_reserved - in_tensors : 0;
  }
};

// What is needed to look back at one instant of a GPU.
struct DeviceInstant {
  StackId stack{};  // Of the request then.
  uint32_t reserved = 0;
  BlockId last_block{};
  // Every piece that was there at some time in this period has a record. It ends at that instant,
  // or at the last one that was as high.
  ProgramTime pieces_since{};
  ProgramTime pieces_until{};
};

struct DeviceSample {
  MachineTime time{};
  uint64_t most = 0;  // From then until `until`.
  MachineTime until{};
  uint64_t last = 0;  // From `until` to the next sample.
};

struct DeviceRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices;
  int32_t device = 0;
  uint32_t is_integrated = 0;  // It has no memory of its own, and takes the host's.
  std::array<uint8_t, 16> uuid{};
  std::array<char, 64> model{};
  DeviceBytes now;
  DeviceBytes at_peak;  // The highest total, with the most in tensors at that total.
  ProgramTime peak_time{};
  uint64_t peak_serial = 0;
  uint64_t sample_count = 0;
  uint64_t sample_interval = 0;
  std::array<DeviceSample, 128> samples{};
  DeviceInstant peak;
};

// The bytes in use on a GPU, which is without torch's cache, as `resident`.
struct DeviceHighsRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices + 6;
  int32_t device = 0;
  uint32_t reserved = 0;
  HighsRecord highs;
};

// Where torch has its tensors.
enum class Pool : uint8_t {
  kNone,        // In no segment that is known.
  kCache,       // Segments of a fixed size.
  kExpandable,  // Pages that are mapped side by side.
  kGraphs,      // The private pool of a CUDA graph.
  kPluggable,   // Segments from an allocator that the program has plugged in.
};

// A slot for one block or segment on a GPU. It is used again once the piece has gone, unless a
// DeviceInstant needs it.
struct PieceRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices + 7;
  uint64_t address = 0;
  uint64_t size = 0;  // Zero in an empty slot.
  ProgramTime born{};
  ProgramTime died{};
  BlockId block{};  // Zero for a segment.
  StackId stack{};
  int16_t device = 0;
  Pool pool{};
  uint8_t reserved = 0;

  constexpr bool IsSegment() const { return block == BlockId{}; }
  constexpr bool WasThereIn(ProgramTime since, ProgramTime until) const {
    return born <= until && (!died.IsSet() || died >= since);
  }
};

struct Tally {
  uint64_t bytes = 0;
  uint64_t count = 0;
};

// What one stack holds on one device. Torch's segments have none: their tensors do.
struct DeviceSiteRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices + 1;
  StackId stack{};
  int16_t device = 0;
  Owner owner{};
  DeviceKind kind{};
  Tally live;
  Tally at_peak;  // Only if `peak_serial` is the device's. Otherwise `live` has not changed since.
  uint64_t peak_serial = 0;
  Tally at_failure;
  Tally abandoned;                // Never freed, but ended with their context.
  uint64_t read_by_backward = 0;  // How many of its tensors a backward pass has read.
};

// What the driver says of a GPU. Both are zero if it did not answer.
struct Room {
  uint64_t free = 0;
  uint64_t capacity = 0;
};

// The latest request that a device refused.
struct FailureRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices + 2;
  StackId stack{};
  int32_t device = 0;
  uint64_t count = 0;
  ProgramTime time{};
  uint64_t requested = 0;
  uint64_t in_use = 0;
  uint64_t cached = 0;
  DeviceInstant instant;
  Room room;
};

// The calls that changed the ledger, by the back end that saw them.
struct WitnessRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices + 3;
  uint64_t only_wrappers = 0;
  uint64_t only_cupti = 0;
  uint64_t both = 0;
  uint64_t alone = 0;  // While the other back end was not running.
};

// The executable graphs from one stack: where their capture began, or else where they were made.
struct GraphSiteRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices + 4;
  StackId stack{};
  int32_t device = 0;
  uint64_t captures = 0;
  uint64_t live = 0;  // When one was last made or launched.
  uint64_t most_live = 0;
  uint64_t replays = 0;
  uint64_t pool_bytes = 0;  // Both at their most.
  uint64_t static_bytes = 0;
  ProgramTime first_capture{};
  ProgramTime last_capture{};
  ProgramTime last_launch{};

  // Launches after memory that the graph refers to was freed. The stacks are of its largest block.
  uint64_t dangling_launches = 0;
  Tally dangling;
  StackId dangling_block{};
  StackId freed_by{};
  StackId launched_by{};
  uint8_t dangling_is_certain = 0;
  std::array<uint8_t, 6> reserved{};

  // Free bytes in the pools of destroyed graphs, which live outputs kept from being released.
  uint8_t pool_may_be_shared = 0;
  StackId pinning_output{};
  Overlap pinned;
};

// A graph that has not run since a newer one from its site was made, and that one has run. The slot
// is empty while `since` is zero.
struct OvertakenRecord {
  static constexpr RecordType kType = RecordType::kFirstOfDevices + 5;
  StackId stack{};
  StackId largest_block{};
  ProgramTime since{};
  ProgramTime destroyed{};  // If so, after the last launch of any graph from its site.
  uint64_t launches = 0;
  uint64_t bytes = 0;       // In its pool, and in buffers that no other graph uses.
  uint8_t same_work = 0;    // The newer one has the same nodes and sizes.
  uint8_t lost_memory = 0;  // Something that it refers to was freed.
  std::array<uint8_t, 6> reserved{};
};

}  // namespace whoholds::recording
