// Renders a report as the one screen that follows a run.
#pragma once

#include <cstdint>
#include <string>

#include "analysis/model.h"

namespace whoholds::report {

// `page` is the path of report.html, or empty if it could not be written.
std::string RenderSummary(const analysis::Report& report, uint64_t suppressed,
                          const std::string& page);

}  // namespace whoholds::report
