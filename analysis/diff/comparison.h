// What changed between two runs. It needs only what report.json holds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model.h"

namespace whoholds::analysis {

// A thing in either run, or in both.
template <typename T>
struct Paired {
  std::optional<T> before;
  std::optional<T> after;

  const T& Latest() const { return after ? *after : *before; }
};

struct FindingChange : Paired<Finding> {
  Status status{};
};

// Processes that play the same part, such as a loader's workers.
struct ProcessGroup {
  std::string label;
  uint64_t count = 0;  // The most that ran at once.
  Usage each;          // The mean of their peaks.
};

// The change in the run's peak, shared out over the processes that were added or taken away.
struct ProcessCost {
  std::string label;
  int64_t bytes = 0;
};

struct Comparison {
  std::vector<FindingChange> findings;  // In the order of Status, then largest first.
  std::vector<Paired<FileUse>> files;
  std::vector<Paired<Device>> devices;
  std::vector<Paired<ProcessGroup>> processes;
  std::optional<ProcessCost>
      process_cost;               // If the count of exactly one group of workers or ranks changed.
  uint64_t added_bytes = 0;       // What confirmed findings are new or grew by.
  uint64_t predicted_saving = 0;  // On the host, by the findings that are fixed.
  std::vector<std::string> caveats;  // Why a finding may be missing without being fixed.
};

Comparison Compare(const Report& before, const Report& after);

// Negative if `after` is less.
inline int64_t Change(uint64_t before, uint64_t after) {
  return static_cast<int64_t>(after - before);
}

}  // namespace whoholds::analysis
