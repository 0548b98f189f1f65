// Joins the findings of one fault that several processes, ranks or callers have.
#pragma once

#include <vector>

#include "analysis/model.h"

namespace whoholds::analysis {

// Whether they have the same cause, level and memory, on the same line.
bool IsSameFault(const Finding& a, const Finding& b);

// `into` keeps its sites, holders and facts.
void Merge(const Finding& finding, Finding& into);

// Merges it into the finding of the same fault, or else appends it.
void AddOrMerge(Finding finding, std::vector<Finding>& findings);

}  // namespace whoholds::analysis
