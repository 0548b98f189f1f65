// --fail-over, for every verb that has it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/model.h"

namespace whoholds::cli {

// kExitFindings if `found` is more than the limit. Otherwise, if a blind spot could hide what is
// lacking, kExitFailure after logging which. Otherwise, or without a limit, 0.
int ApplyGate(uint64_t found, std::span<const analysis::BlindSpot> blind_spots,
              std::optional<uint64_t> limit);

}  // namespace whoholds::cli
