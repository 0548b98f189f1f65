// The records of GPU and pinned memory. All are updated in place.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

// In place of a device's ordinal, for pinned memory.
inline constexpr int32_t kHost = -1;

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
  uint32_t reserved = 0;
  std::array<uint8_t, 16> uuid{};
  std::array<char, 64> model{};
  DeviceBytes now;
  DeviceBytes at_peak;  // The highest total, with the most in tensors at that total.
  ProgramTime peak_time{};
  uint64_t peak_serial = 0;
  uint64_t sample_count = 0;
  uint64_t sample_interval = 0;
  std::array<DeviceSample, 128> samples{};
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
  Tally abandoned;  // Never freed, but ended with their context.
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
