// The account: rows that add up to the peak of the whole run. docs/account.md explains it.
#pragma once

#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// The report must have its peak, timeline, processes and findings.
void AddAccount(Run& run, Report& report);

// Of one process, at its latest tally. Empty if it has none.
std::vector<AccountRow> PresentAccount(Run& run, const Recording& image);

}  // namespace whoholds::analysis
