#include "cli/output/gate.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cli/messages.h"
#include "cli/verbs/verbs.h"
#include "report/wording.h"

namespace whoholds::cli {

int ApplyGate(uint64_t found, std::span<const analysis::BlindSpot> blind_spots,
              std::optional<uint64_t> limit) {
  if (!limit) return 0;
  if (found > *limit) return kExitFindings;
  const auto spot = std::ranges::find_if(blind_spots, [&](const analysis::BlindSpot& each) {
    return !each.bytes || *each.bytes > *limit - found;
  });
  if (spot == blind_spots.end()) return 0;
  LogError(
      absl::StrCat("--fail-over ", report::FormatBytes(*limit), " cannot be checked: ", spot->why));
  return kExitFailure;
}

}  // namespace whoholds::cli
