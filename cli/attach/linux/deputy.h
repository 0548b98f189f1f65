// Runs work in a child process that a signal to this one, or to its group, does not reach.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace whoholds::cli {

// Empty if no child could be started. Call it only while this process has one thread.
std::optional<absl::StatusOr<uint64_t>> RunInDeputy(
    absl::FunctionRef<absl::StatusOr<uint64_t>()> work);

}  // namespace whoholds::cli
