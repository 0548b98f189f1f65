// The table of files: whether each was viewed or copied, and what that cost.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/run.h"

namespace whoholds::analysis {

std::vector<FileUse> ListFiles(const Run& run);

// Code and system data, which nobody loads on purpose.
bool IsNoise(const recording::File& file);

// The Hugging Face cache keeps files under their hashes. This gives the link that has the name.
std::string FriendlyPath(const std::string& path);

}  // namespace whoholds::analysis
