// Reads report.json back, as far as a comparison needs it.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "analysis/model.h"

namespace whoholds::report {

// Fields that an earlier version did not write stay empty.
absl::StatusOr<analysis::Report> ParseSavedReport(std::string_view text);

}  // namespace whoholds::report
