// The verbs for a process that is running already. See verbs.h.
#pragma once

#include <string>
#include <vector>

namespace whoholds::cli {

int AttachVerb(const std::vector<std::string>& words);
int SnapshotVerb(const std::vector<std::string>& words);
int TopVerb(const std::vector<std::string>& words);

}  // namespace whoholds::cli
