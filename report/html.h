// Renders a report as report.html: one page that runs no script and loads nothing.
#pragma once

#include <cstdint>
#include <string>

#include "analysis/model.h"

namespace whoholds::report {

std::string RenderHtml(const analysis::Report& report, uint64_t suppressed);

}  // namespace whoholds::report
