// The pages that were copied after a fork, and that no tally saw. A worker tallies only when it
// allocates, but its pages are copied while it sleeps or reads, too. The launcher measures those.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/account/draft.h"
#include "analysis/run/run_clock.h"

namespace whoholds::analysis {

// Adds rows for as much of `unknown` as is such pages. Returns the rest.
uint64_t AddCopiedPages(const RunClock& clock, const Report& report, uint64_t unknown,
                        std::vector<Draft>& rows);

}  // namespace whoholds::analysis
