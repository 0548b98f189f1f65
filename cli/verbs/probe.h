// Runs the small programs with which `doctor` tries whoholds for real.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "analysis/model.h"

namespace whoholds::cli {

// Every probe holds this many bytes twice.
inline constexpr size_t kProbeBytes = size_t{32} << 20;

struct ProbeResult {
  bool recorded = false;
  bool found_copy = false;
  bool copy_is_at_peak = false;
  std::vector<analysis::Coverage> coverage;
};

// Runs a command unwatched, and returns the last line that it printed; as an error if it failed.
absl::StatusOr<std::string> Ask(const std::vector<std::string>& command);

// Runs a command under `whoholds run` with the default options, and reads its report.
absl::StatusOr<ProbeResult> Probe(const std::vector<std::string>& command);

}  // namespace whoholds::cli
