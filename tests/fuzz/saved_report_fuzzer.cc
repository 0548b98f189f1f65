// Saved reports, and their comparison.

#include <nlohmann/json.hpp>

#include "report/diff.h"
#include "report/json/saved_report.h"
#include "tests/fuzz/fuzz.h"

namespace whoholds::fuzz {
namespace {

void Render(const analysis::Report& before, const analysis::Report& after, bool as_page) {
  const report::Diff diff{{"before", before}, {"after", after}, analysis::Compare(before, after)};
  Require(report::RenderDiffText(diff).find('\x1b') == std::string::npos);
  Require(nlohmann::json::accept(report::RenderDiffJson(diff)));
  if (as_page) report::RenderDiffHtml(diff);
}

}  // namespace

// A NUL parts the two reports.
void Try(std::string_view input) {
  const size_t middle = input.find('\0');
  const auto before = report::ParseSavedReport(input.substr(0, middle));
  const auto after = report::ParseSavedReport(input.substr(middle + 1));
  if (!before.ok() || !after.ok()) return;
  Require(analysis::Compare(*after, *after).added_bytes == 0);
  Render(*before, *after, input.size() % 8 == 0);
}

}  // namespace whoholds::fuzz
