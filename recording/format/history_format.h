// The records that say when: bytes held twice over time, the collections that freed blocks, and how
// to put both on the machine's clock. All are updated in place, and thin out as the run grows.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

// For the CopySiteRecord with the same stacks, file and relation.
struct CopyHistoryRecord {
  static constexpr RecordType kType = RecordType::kFirstOfHistory + 0;
  StackId copy_stack{};
  StackId destination_stack{};
  StackId source_stack{};
  FileId file{};
  uint64_t relation = 0;
  ProgramTime origin{};
  uint64_t interval = 0;
  std::array<uint64_t, 128> bytes{};  // Held twice at `origin + index * interval`.
};
static_assert(sizeof(CopyHistoryRecord) == 1064);

// Collections that began within one interval.
struct CollectionBatch {
  ProgramTime time{};  // Of the first.
  uint64_t collections = 0;
  uint64_t bytes = 0;
};

struct CollectionsRecord {
  static constexpr RecordType kType = RecordType::kFirstOfHistory + 1;
  uint64_t count = 0;
  uint64_t interval = 0;
  std::array<CollectionBatch, 128> batches{};
};
static_assert(sizeof(CollectionsRecord) == 3088);

// The program's clock stands still while the tracker works, and so falls behind the machine's.
struct LagStep {
  ProgramTime time{};  // From when `lag` holds.
  uint64_t lag = 0;
};

struct LagRecord {
  static constexpr RecordType kType = RecordType::kFirstOfHistory + 2;
  uint64_t count = 0;
  std::array<LagStep, 128> steps{};
};
static_assert(sizeof(LagRecord) == 2056);

// One reading of the process's memory.
struct HighSample {
  ProgramTime time{};
  uint64_t resident = 0;  // Without libraries' code.
  uint64_t live = 0;      // In blocks and small objects, resident or not.
  StackId stack{};        // Of the last allocation before it.
  uint32_t reserved = 0;

  // An allocator may keep what is freed, so that only `live` tells two readings apart.
  constexpr bool Replaces(const HighSample& earlier) const {
    return resident + (live / 16) >= earlier.resident + (earlier.live / 16);
  }
};

// The highest reading of each stretch of the run, from which analysis tells what a fix would save.
struct HighsRecord {
  static constexpr RecordType kType = RecordType::kFirstOfHistory + 3;
  uint64_t count = 0;
  uint64_t interval = 0;
  std::array<HighSample, 256> samples{};
};

}  // namespace whoholds::recording
