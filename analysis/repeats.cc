#include "analysis/repeats.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "analysis/detect.h"
#include "analysis/merge.h"
#include "analysis/policy.h"
#include "recording/effort/jobs.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {
namespace {

// For the table of processes.
constexpr size_t kFirstKept = 16;
constexpr size_t kLatestKept = 8;

using Figures = std::map<std::string, uint64_t>;
using Paths = std::set<std::filesystem::path>;

bool IsClearlyMore(uint64_t bytes, uint64_t than, uint64_t min_finding) {
  return bytes > than + policy::kRepeatMayExceed.Of(std::max(than, min_finding));
}

// What a process adds to the tables and to `coverage`.
Figures FiguresOf(Run& run, const Recording& image) {
  Figures figures;
  std::string rank;  // What one rank shows says nothing of another.
  for (const auto& [record, tail] : image.All<recording::RankRecord>())
    rank = absl::StrCat(record.rank.source, ":", record.rank.number, " ");
  const auto add = [&](const char* what, recording::StackId stack, uint64_t bytes) {
    if (bytes < policy::kSmallestPart.Of(image.header.min_finding)) return;
    const Line& line = run.LineOf({&image, stack});
    figures[absl::StrCat(rank, what, line.file, ":", line.line, line.function)] += bytes;
  };
  figures[rank + "ran " + (image.command.empty() ? "" : image.command[0])] = 0;
  const uint64_t first = image.timeline.empty() ? 0 : image.timeline.front().kernel[0];
  const uint64_t grew = figures[rank + "grew"] = SaturatingSub(image.header.peak.kernel[0], first);
  for (const auto& site : image.allocation_sites) add("held ", site.stack, site.most_at_once);
  for (const auto& block : image.live_blocks) add("left ", block.stack, block.size);
  for (const recording::FileUseRecord& use : image.file_uses) {
    const recording::File* file = run.FileOf(image, use.file);
    // A checkpoint keeps its row in the files table. Samples and scratch files never end.
    if (file != nullptr && !file->format.empty() && file->size >= image.header.min_finding)
      figures[rank + "loaded " + file->path] = use.most_together;
  }
  // A gap could hide as much as its process held.
  for (const auto& [what, note] : image.notes) {
    if (!note.observed) figures["missed " + what] = grew;
  }
  for (const auto& [effort, tail] : image.All<recording::EffortRecord>()) {
    if (effort.refusals > 0)
      figures[absl::StrCat("refused ", static_cast<uint32_t>(effort.job))] = grew;
  }
  return figures;
}

void KeepAncestorsOfKept(const Run& run, Paths& repeats) {
  for (const Recording* image : run.images()) {
    if (repeats.contains(image->path)) continue;
    for (const Recording* at = image; at != nullptr; at = run.ParentOf(*at))
      repeats.erase(at->path);
  }
}

Paths RepeatsByFigures(Run& run, absl::FunctionRef<bool(const Recording&)> may_go) {
  Paths repeats;
  Figures most;
  for (size_t i = 0; i + kLatestKept < run.images().size(); ++i) {
    const Recording& image = *run.images()[i];
    const Figures figures = FiguresOf(run, image);
    const bool is_new = std::ranges::any_of(figures, [&](const auto& figure) {
      const auto known = most.find(figure.first);
      return known == most.end() ||
             IsClearlyMore(figure.second, known->second, image.header.min_finding);
    });
    if (i >= kFirstKept && !is_new && image.damage.empty() &&
        image.header.stop_cause == recording::StopCause::kNone &&
        image.header.ending != Ending::kStopped && may_go(image)) {
      repeats.insert(image.path);
      continue;
    }
    for (const auto& [what, bytes] : figures) most[what] = std::max(most[what], bytes);
  }
  KeepAncestorsOfKept(run, repeats);
  return repeats;
}

// The processes of each finding that `fewer` lacks, or has much smaller.
std::set<int64_t> NeededPids(const std::vector<Finding>& all, const std::vector<Finding>& fewer,
                             uint64_t min_finding) {
  std::set<int64_t> pids;
  for (const Finding& finding : all) {
    const bool survives = std::ranges::any_of(fewer, [&](const Finding& other) {
      return IsSameFault(finding, other) && finding.ranks == other.ranks &&
             !IsClearlyMore(finding.bytes, other.bytes, min_finding);
    });
    if (!survives) pids.insert(finding.pids.begin(), finding.pids.end());
  }
  return pids;
}

}  // namespace

std::vector<const Recording*> FindRepeats(std::vector<Recording>& recordings,
                                          absl::FunctionRef<bool(const Recording&)> may_go) {
  Paths repeats;
  std::vector<Finding> all;
  uint64_t min_finding = 0;
  {
    Run run(recordings);
    repeats = RepeatsByFigures(run, may_go);
    if (repeats.empty()) return {};
    min_finding = run.images().front()->header.min_finding;
    // Parts count too, since later workers may add the rest.
    all = Detect(run, policy::kSmallestPart.Of(min_finding));
  }
  const auto stays = [&](const Recording& each) { return !repeats.contains(each.path); };
  const auto going = std::ranges::stable_partition(recordings, stays);
  if (!all.empty()) {
    Run fewer(std::span(recordings.begin(), going.begin()));
    const std::set<int64_t> needed =
        NeededPids(all, Detect(fewer, policy::kSmallestPart.Of(min_finding)), min_finding);
    for (const Recording& image : going) {
      if (needed.contains(image.header.pid)) repeats.erase(image.path);
    }
    KeepAncestorsOfKept(Run(recordings), repeats);
  }
  std::vector<const Recording*> found;
  for (const Recording& image : going) {
    if (!stays(image)) found.push_back(&image);
  }
  return found;
}

}  // namespace whoholds::analysis
