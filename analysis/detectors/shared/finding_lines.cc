#include "analysis/detectors/shared/finding_lines.h"

#include <set>
#include <string>
#include <utility>

namespace whoholds::analysis {

void AddLines(Run& run, std::span<const StackRef> stacks, SiteRole role, size_t most,
              Finding& finding) {
  std::set<std::pair<std::string, int>> lines;
  for (const StackRef stack : stacks) {
    const Line& line = run.LineOf(stack);
    if (!lines.emplace(line.file, line.line).second) continue;
    if (lines.size() <= most) {
      finding.sites.push_back(run.SiteOf(stack, role));
    } else {
      ++finding.omitted.sites;
    }
  }
}

}  // namespace whoholds::analysis
