// Gives a finding its first few lines, and counts the others.
#pragma once

#include <cstddef>
#include <span>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// Adds a site for each of the first `most` distinct lines of the stacks.
void AddLines(Run& run, std::span<const StackRef> stacks, SiteRole role, size_t most,
              Finding& finding);

}  // namespace whoholds::analysis
