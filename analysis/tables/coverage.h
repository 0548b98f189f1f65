// What was observed and what was not, so that silence means something.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

std::vector<Coverage> ListCoverage(const Run& run, std::span<const Unwatched> unwatched);

std::string DescribeDamage(const Recording& file);
// For an image that has a stop cause.
std::string DescribeStop(const Recording& image);

}  // namespace whoholds::analysis
