// `leak`: memory that rose with the work done, had no holder, and outlived the interpreter.

#include "analysis/detectors/growth/growth.h"

namespace whoholds::analysis::growing_leak {

std::vector<Finding> Find(Inquiry& inquiry) {
  std::vector<Finding> findings = FindGrowth(inquiry);
  std::erase_if(findings, [](const Finding& each) { return each.cause != Cause::kGrowingLoss; });
  return findings;
}

}  // namespace whoholds::analysis::growing_leak
