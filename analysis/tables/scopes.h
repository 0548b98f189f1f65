// Puts the program's own names into a report, and narrows recordings to one scope.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// Adds the scope, labels and owners of its sites to a finding or a row.
void AddNames(Finding& finding);
void AddNames(Holder& holder);

// One row for each name, with the most at the peak first.
std::vector<ScopeUse> ListScopes(const Run& run);

// Leaves no evidence against what was allocated and copied outside the scopes of that name.
void KeepOnlyScope(std::span<Recording> recordings, const std::string& name);

}  // namespace whoholds::analysis
