// Renders a report as the one screen that follows a run.
#pragma once

#include <cstdint>
#include <string>

#include "analysis/model.h"

namespace whoholds::report {

// All of them, each as the summary shows it.
// Prose is wrapped at `width`.
std::string RenderFindings(const std::vector<analysis::Finding>& findings, size_t width = 100);

// Its largest rows, in about so many lines.
std::string RenderAccount(const std::vector<analysis::AccountRow>& account, size_t most);

// `page` is the path of report.html, or empty if it could not be written.
std::string RenderSummary(const analysis::Report& report, uint64_t suppressed,
                          const std::string& page);

}  // namespace whoholds::report
