// The records that say where a process's resident memory is. docs/account.md explains the method.
//
// A tally goes through all that is resident at one instant, and divides it into shares. The
// recording keeps two tallies whole, the one at the peak and the latest, and the sums of the
// others.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

enum class Sort : uint8_t {
  kBlocks,
  kObjects,
  kSmallBlocks,
  kFreed,
  kPool,
  kFile,
  kRuntime,
  kOwn,
  kUnknown,  // No share has it: it is what they lack of the kernel's figure.
};
inline constexpr size_t kSorts = 9;
using BytesBySort = std::array<uint64_t, kSorts>;

// What more is known of a share than its sort says.
enum class Detail : uint8_t {
  kNone,
  kGlibc,  // Freed memory in these two allocators. Any other is named by its library.
  kPymalloc,
  kStacks,
  kInherited,  // Pages from before a fork, of which the child and its parent now have a copy each.
  kEarlier,    // It was there before watching began.
  // Only rows of a GPU have these.
  kGraphs,     // In the private pools of CUDA graphs.
  kPluggable,  // In the segments of an allocator that was plugged into torch.
  kDriver,     // The program took it from the driver itself.
  kOthers,     // Other programs' memory is a part of it.
};

// One for each combination of the first fields and the tail, which is the path of a library or a
// file. Updated in place.
struct ShareRecord {
  static constexpr RecordType kType = RecordType::kFirstOfAccount + 0;
  // It holds only if the serial is that of the tally.
  struct Figure {
    uint64_t serial = 0;
    uint64_t bytes = 0;
  };

  Sort sort{};
  Memory memory{};
  Detail detail{};
  uint8_t is_estimate = 0;
  StackId
      stack{};  // That allocated it. For a pool, one under which it grew; if freed, its last user.
  Figure at_peak{};
  Figure latest{};
  uint64_t read_by_backward = 0;  // The part of `at_peak` that some backward pass has read.
};

struct TallyState {
  uint64_t serial = 0;
  ProgramTime time{};
  BytesByMemory kernel{};
  BlockId last_block{};        // Later ones came after it.
  uint64_t small_bytes = 0;    // As in a CountedGroupRecord.
  StackId stack{};             // Of the last allocation before it.
  uint32_t thread_arenas = 0;  // Those with 8 MiB resident, if they are most of glibc's heaps.
};

struct SortSample {
  MachineTime time{};
  BytesBySort bytes{};

  constexpr uint64_t Total() const {
    uint64_t sum = 0;
    for (const uint64_t part : bytes) sum += part;
    return sum;
  }
  // The peak has a tally of its own, and the last of a stretch tells how the process then stayed.
  static constexpr bool Replaces(const SortSample& /*earlier*/) { return true; }
};

// A forked child counts only the pages that it does not share with its parent, so `kernel` is more
// than its shares. Updated in place. The samples thin out as a timeline's do.
struct TalliesRecord {
  static constexpr RecordType kType = RecordType::kFirstOfAccount + 1;
  TallyState at_peak{};
  TallyState latest{};
  uint64_t count = 0;
  uint64_t interval = 0;
  std::array<SortSample, 64> samples{};
};

// The course of the run: some of its tallies, in slots. A slot that says the least is used again,
// so they are in no order. The tensors on each GPU have a course of their own. Updated in place.
struct CourseRecord {
  static constexpr RecordType kType = RecordType::kFirstOfAccount + 2;
  static constexpr size_t kSlots = 48;
  struct Point {
    ProgramTime time{};  // Zero in an empty slot.
    // These two count the work done so far, outside imports.
    uint64_t allocated = 0;
    // How often an allocation came from another line of the user's than the last.
    uint64_t turns = 0;
    uint64_t processor_time = 0;
  };
  std::array<Point, kSlots> points{};
  uint64_t gpu = 0;  // See GpuNumberOf.
};

// One share in each of those slots. Imports have none, and freed memory has no stack. Updated in
// place. Tail: as a ShareRecord's.
struct ShareCourseRecord {
  static constexpr RecordType kType = RecordType::kFirstOfAccount + 3;
  Sort sort{};
  Memory memory{};
  Detail detail{};
  uint8_t gpu = 0;
  StackId stack{};
  std::array<uint32_t, CourseRecord::kSlots> kibibytes{};
};

// The main types of the small objects, when a count found most of them in no container. The bytes
// are estimates, the largest first. Tail: each type's name, and a zero.
struct ObjectTypesRecord {
  static constexpr RecordType kType = RecordType::kFirstOfAccount + 5;
  ProgramTime time{};
  std::array<uint64_t, 3> bytes{};
};

// A large block that a library hands out in pieces, and when each of some evenly spaced windows in
// it was last seen to change. Updated in place, and used again once the block has gone.
struct ArenaRecord {
  static constexpr RecordType kType = RecordType::kFirstOfAccount + 6;
  static constexpr size_t kWindows = 32;
  BlockId block{};
  uint64_t size = 0;
  StackId stack{};
  uint32_t reserved = 0;
  ProgramTime checked{};
  ProgramTime rewritten{};  // When a window last changed that was resident before.
  std::array<ProgramTime, kWindows> changed{};  // Zero for a window that is not resident.
};

}  // namespace whoholds::recording
