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

}  // namespace whoholds::recording
