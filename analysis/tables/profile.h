// The stacks that allocated what one process held at its peak.
#pragma once

#include <vector>

#include "analysis/run/run.h"
#include "analysis/tables/views.h"

namespace whoholds::analysis {

// For each process, the image in which it was largest. Largest first.
std::vector<const Recording*> ProcessesBySize(const Run& run);

// Only what stood at the peak. Stacks past the `most` largest fold into their lines, and lines past
// as many again into one entry, so that the total stays the same.
Profile FoldedProfile(Run& run, const Recording& image, size_t most);

// Every stack that ever allocated, with its pieces, and the traces of its GPUs.
Profile WholeProfile(Run& run, const Recording& image);

}  // namespace whoholds::analysis
