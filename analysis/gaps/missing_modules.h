// The executables and libraries whose frames cannot be named, since their files are not as they
// ran.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "analysis/run/run.h"

namespace whoholds::analysis {

std::set<std::string> MissingModules(const Run& run);

// The row of `coverage` that names them, if there are any.
std::optional<Coverage> MissingModulesGap(const Run& run);

}  // namespace whoholds::analysis
