// Renders a report as report.html: one page that loads nothing.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "analysis/model.h"
#include "analysis/tables/views.h"

namespace whoholds::report {

std::string RenderHtml(const analysis::Report& report, uint64_t suppressed,
                       const analysis::Views& views);
// For a caller that has JsonOf(report, suppressed) already.
std::string RenderHtml(const analysis::Report& report, uint64_t suppressed,
                       const analysis::Views& views, nlohmann::ordered_json json);

}  // namespace whoholds::report
