// The account of a GPU: its tensors by role and holder, libraries' memory, and torch's free pools.
#pragma once

#include <vector>

#include "analysis/account/draft.h"
#include "analysis/run/device_sites.h"

namespace whoholds::analysis {

// The rows are made smaller alike if the moment had more than `most`.
Drafts RowsOfDevice(Run& run, const DeviceMoment& moment, uint64_t most);

// Largest first. They add up to `total`.
std::vector<AccountRow> AccountOfDevice(Run& run, Drafts drafts, uint64_t total);

// Puts a row into its place among those, unless it is empty.
void AddToAccount(AccountRow row, std::vector<AccountRow>& account);

}  // namespace whoholds::analysis
