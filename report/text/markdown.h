// Reports for a pull request. Whatever the program has named stands in code spans or fences, where
// it can make no link, mention or markup.
#pragma once

#include <cstdint>
#include <string>

#include "analysis/model.h"

namespace whoholds::report {

std::string RenderMarkdown(const analysis::Report& report, uint64_t suppressed);

// For a table's cell.
std::string CodeSpan(const std::string& text);
// A fenced block that opens on a click. `lines` must be printable already.
std::string FoldedText(const std::string& title, const std::string& lines);

}  // namespace whoholds::report
