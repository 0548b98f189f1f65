// Finds storages that are alive only for the sake of views on a small part of them.
#pragma once

#include "analysis/detectors/suspects.h"

namespace whoholds::analysis {

std::vector<Suspect> JudgeViews(const Recording& image, const Heap& heap);

}  // namespace whoholds::analysis
