// Renders a report as report.json, which docs/report.schema.json describes.
#pragma once

#include <cstdint>
#include <string>

#include "analysis/model.h"

namespace whoholds::report {

std::string RenderJson(const analysis::Report& report, uint64_t suppressed);

}  // namespace whoholds::report
