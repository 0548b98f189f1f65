// `run --warn`: reads the recordings while the program runs, and prints each new cycle once.
#pragma once

#include <chrono>
#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "analysis/suppressions.h"
#include "cli/output/run_record.h"

namespace whoholds::cli {

class CycleWarner {
 public:
  CycleWarner(std::filesystem::path folder, const RunRecord& run);

  // Returns how long to wait before the next poll, so that polling takes a small share of a core.
  std::chrono::nanoseconds Poll();

 private:
  void WarnOfNewCycles();

  std::filesystem::path folder_;
  uint64_t min_finding_;
  std::vector<analysis::Suppression> rules_;
  uint64_t collected_bytes_ = 0;
  std::set<std::pair<std::string, int>> warned_;  // Files and lines.
};

}  // namespace whoholds::cli
