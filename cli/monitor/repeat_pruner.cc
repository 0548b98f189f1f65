#include "cli/monitor/repeat_pruner.h"

#include "analysis/repeats.h"
#include "cli/output/conclusion.h"

namespace whoholds::cli {

std::vector<int64_t> PruneRepeats(const std::filesystem::path& folder, const std::string& host,
                                  absl::FunctionRef<bool(int64_t)> must_keep) try {
  Evidence evidence;
  if (!Gather(folder, evidence).ok()) return {};
  const auto may_go = [&](const recording::Recording& image) {
    return image.host == host && !must_keep(image.header.pid);
  };
  std::vector<int64_t> pruned;
  for (const recording::Recording* image : analysis::FindRepeats(evidence.recordings, may_go)) {
    if (std::error_code ignored; std::filesystem::remove(image->path, ignored))
      pruned.push_back(image->header.pid);
  }
  return pruned;
} catch (const std::bad_alloc&) {
  return {};  // The program still runs, and needs its launcher more than a small folder.
}

}  // namespace whoholds::cli
