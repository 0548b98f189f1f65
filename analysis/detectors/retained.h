// Finds blocks that only a stray reference holds.
#pragma once

#include "analysis/detectors/suspects.h"

namespace whoholds::analysis {

std::vector<Suspect> JudgeRetained(const Recording& image, const Heap& heap);

// Blocks from one stack that were still piling up in a container when the run ended.
std::vector<Suspect> JudgeGrowth(const Recording& image, const Heap& heap);

}  // namespace whoholds::analysis
