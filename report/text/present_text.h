// Renders who holds the memory of a process that still runs.
#pragma once

#include <string>

#include "analysis/model.h"

namespace whoholds::report {

std::string RenderPresent(const analysis::Present& present);

}  // namespace whoholds::report
