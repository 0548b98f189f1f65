#include "analysis/tables/views.h"

#include <algorithm>

#include "analysis/gaps/missing_modules.h"
#include "analysis/run/run.h"
#include "analysis/run/run_clock.h"
#include "analysis/tables/copy_flow.h"
#include "analysis/tables/profile.h"
#include "recording/format/history_format.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostProfiles = 8;
constexpr size_t kMostStacks = 1200;  // For the largest process; the others get a quarter.
constexpr size_t kMostCollections = 512;

// Each entry joins the one before it, if that is of the same process.
std::vector<Collections> Halved(const std::vector<Collections>& all) {
  std::vector<Collections> fewer;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i % 2 == 1 && fewer.back().pid == all[i].pid) {
      fewer.back().count += all[i].count;
      fewer.back().bytes += all[i].bytes;
    } else {
      fewer.push_back(all[i]);
    }
  }
  return fewer;
}

std::vector<Collections> ListCollections(const Run& run, const RunClock& clock) {
  std::vector<Collections> all;
  for (const Recording* image : run.images()) {
    for (const auto& [record, tail] : image->All<recording::CollectionsRecord>()) {
      for (size_t i = 0; i < std::min<uint64_t>(record.count, record.batches.size()); ++i) {
        const recording::CollectionBatch& batch = record.batches[i];
        all.push_back({image->header.pid, clock.SecondsOf(*image, batch.time), batch.collections,
                       batch.bytes});
      }
    }
  }
  for (size_t before = SIZE_MAX; all.size() > kMostCollections && all.size() < before;) {
    before = all.size();
    all = Halved(all);
  }
  std::ranges::stable_sort(all, {}, &Collections::seconds);
  return all;
}

}  // namespace

Views BuildViews(Run& run, const Report& report) {
  const RunClock clock(run);
  Views views{.collections = ListCollections(run, clock), .missing_modules = MissingModules(run)};
  for (const Finding& finding : report.findings) {
    views.flows.push_back(FlowOf(run, clock, finding));
  }
  for (const Recording* image : ProcessesBySize(run)) {
    if (views.profiles.size() == kMostProfiles) break;
    const size_t most = views.profiles.empty() ? kMostStacks : kMostStacks / 4;
    views.profiles.push_back(FoldedProfile(run, *image, most));
  }
  return views;
}

}  // namespace whoholds::analysis
