// Which recordings of a long run only repeat what others show.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "recording/reader.h"

namespace whoholds::analysis {

// Those without which the run has the same findings and gaps, and no line or file has a much lower
// figure. It reorders `recordings`, into which the result points.
std::vector<const recording::Recording*> FindRepeats(
    std::vector<recording::Recording>& recordings,
    absl::FunctionRef<bool(const recording::Recording&)> may_go);

}  // namespace whoholds::analysis
