// Renders a report as report.json, which docs/report.schema.json describes.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "analysis/model.h"

namespace whoholds::report {

nlohmann::ordered_json JsonOf(const analysis::Report& report, uint64_t suppressed);
std::string RenderJson(const nlohmann::ordered_json& json);
std::string RenderJson(const analysis::Report& report, uint64_t suppressed);

}  // namespace whoholds::report
