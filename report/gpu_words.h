// The sentences about a GPU's fragmentation, and about a request that it refused. Nothing here is
// escaped yet.
#pragma once

#include <string>
#include <vector>

#include "analysis/model.h"

namespace whoholds::report {

// "Of the 1.2 GiB free in torch's cache, the largest piece is 96.0 MiB. ..."
std::string DescribeFragmentation(const analysis::Fragmentation& fragmentation);
// "24.0 MiB of tensors keep 1.1 GiB free in 12 segments"
std::string DescribePin(const analysis::Fragmentation::Pin& pin);

// The user's lines that led to the site's own: "model.py:17, train.py:40".
std::string DescribeCallers(const analysis::Site& site);
// "212 MiB: the GPU had 300 MiB free of 4.0 GiB"
std::string DescribeLack(const analysis::OutOfMemory& failure);
// Each is one change that would have let the request through. The best comes first. The report must
// have a refused request.
std::vector<std::string> AdviceOnRefusal(const analysis::Report& report);

}  // namespace whoholds::report
