// `retained`: memory that rose with the work done.

#include "analysis/detectors/growth/growth.h"

namespace whoholds::analysis::growth {

std::vector<Finding> Find(Inquiry& inquiry) {
  std::vector<Finding> findings = FindGrowth(inquiry);
  std::erase_if(findings, [](const Finding& each) { return each.cause == Cause::kGrowingLoss; });
  return findings;
}

}  // namespace whoholds::analysis::growth
