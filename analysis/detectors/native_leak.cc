// `leak`: blocks that the last scan for pointers could not reach, and that no cycle holds.

#include <vector>

#include "absl/strings/str_join.h"
#include "analysis/detect.h"
#include "analysis/detectors/shared/native_garbage.h"
#include "analysis/heap/holder_paths.h"

namespace whoholds::analysis::native_leak {
namespace {

void DescribeLeak(const NativePart& part, Finding& finding) {
  finding.cause = part.path.empty() ? Cause::kLostBlock : Cause::kLostWithOwner;
  if (!part.path.empty())
    finding.holders = {"a lost block -> " + absl::StrJoin(FoldRepeats(part.path), " -> ")};
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  return FindNativeGarbage(
      inquiry, NativeGarbage::kLost,
      [&](const NativePart& part) { return inquiry.run.LineOf(part.stack()).Key(); }, DescribeLeak);
}

}  // namespace whoholds::analysis::native_leak
