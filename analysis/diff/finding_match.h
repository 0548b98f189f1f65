// Recognises a fault in another run, although its lines may have moved or been edited.
#pragma once

#include <vector>

#include "analysis/diff/comparison.h"
#include "analysis/model.h"

namespace whoholds::analysis {

// Every finding of either run is in exactly one pair.
std::vector<Paired<Finding>> MatchFindings(const std::vector<Finding>& before,
                                           const std::vector<Finding>& after);

}  // namespace whoholds::analysis
