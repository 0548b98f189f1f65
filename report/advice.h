// What to do about a copy, a cycle or growth, in the user's own names.

#pragma once

#include <string>

#include "analysis/model.h"

namespace whoholds::report {

// `general` is the advice for the cause. It stands where nothing more fitting is known.
std::string AdviceOnCopy(const analysis::Finding& finding, const std::string& general);
std::string AdviceOnGrowth(const analysis::Finding& finding);
std::string AdviceOnUnheldGrowth(const analysis::Finding& finding);
std::string AdviceOnFreedHeap(const analysis::Finding& finding);

}  // namespace whoholds::report
