// The block that stands for each side of a copy, so that its holders can be listed and drawn.
#pragma once

#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

struct CopySide {
  SiteRole role{};  // Copy or original.
  const Heap* heap = nullptr;
  const recording::HeldBlock* block = nullptr;
  Path path;  // Through the tensor or array that was copied, if the block has several.
};

// From the snapshot that saw the most of both, and without a side that it lacks. The side that the
// fix drops comes first.
std::vector<CopySide> SidesOf(Run& run, const Recording& image,
                              const recording::CopySiteRecord& site);

}  // namespace whoholds::analysis
