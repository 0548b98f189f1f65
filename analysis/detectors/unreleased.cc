// `unreleased`: much memory that was freed stays resident in its allocator, and is not used again.

#include <algorithm>
#include <map>

#include "analysis/account/shares.h"
#include "analysis/detect.h"
#include "analysis/detectors/growth/course.h"
#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/merge.h"
#include "analysis/policy.h"
#include "analysis/words.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::unreleased {
namespace {

constexpr size_t kMostFormerLines = 2;

// Those whose blocks were there, the largest first.
std::vector<StackRef> FormerStacks(const Recording& image, const Tallied& peak,
                                   const Series& freed) {
  std::multimap<uint64_t, StackRef, std::greater<>> former;
  for (const Share& share : peak.shares) {
    if (share.sort == Sort::kFreed && share.detail == freed.detail &&
        share.stack != recording::StackId{})
      former.emplace(share.bytes, StackRef{&image, share.stack});
  }
  std::vector<StackRef> stacks;
  for (const auto& [bytes, stack] : former) stacks.push_back(stack);
  return stacks;
}

// Large objects are malloc's, and so known from samples. The others lie in the interpreter's
// arenas.
bool IsInMallocsHeap(Run& run, const Recording& image, const Series& series, const Tallied& peak) {
  const auto is_sampled = [&](const Share& share) {
    return share.sort == Sort::kObjects && share.is_estimate &&
           series.stacks.contains(share.stack) && run.LineOf({&image, share.stack}).user;
  };
  return series.sort == Sort::kSmallBlocks ||
         (series.sort == Sort::kObjects && std::ranges::any_of(peak.shares, is_sampled));
}

// The line whose live pieces lie between the freed ones. It had some before the point `since`.
void AddPinningSite(Run& run, const Recording& image, const Course& course, const Tallied& peak,
                    const Series& freed, size_t since, Finding& finding) {
  const auto size_of = [&](const Series& series) {
    const bool can_pin = freed.detail == Detail::kPymalloc
                             ? series.sort == Sort::kObjects
                             : IsInMallocsHeap(run, image, series, peak);
    return can_pin && !series.stacks.contains({}) && series.bytes[SaturatingSub(since, 1)] > 0
               ? series.bytes[course.running - 1]
               : 0;
  };
  const Series& pins = *std::ranges::max_element(course.series, {}, size_of);
  if (size_of(pins) == 0) return;
  const auto stack =
      std::ranges::max_element(pins.stacks, {}, [](const auto& each) { return each.second; });
  const Site& site =
      finding.sites.emplace_back(run.SiteOf({&image, stack->first}, SiteRole::kPinning));
  finding.facts.is_of_one_dnn = std::ranges::any_of(site.stack, [](const Frame& frame) {
    return !frame.user && known::HasWord(frame.function, known::kOneDnnWords);
  });
}

// The fix for the blocks that were there frees these pages too, if it is about as many bytes. They
// are known from the peak, or else by having gone since.
bool IsOfAnotherFinding(const Inquiry& inquiry, const Recording& image, const Course& course,
                        const std::vector<StackRef>& former, uint64_t bytes) {
  const auto is_claimed = [&](recording::StackId stack) {
    const auto claim = inquiry.claimed_stacks.find({&image, stack});
    return claim != inquiry.claimed_stacks.end() && claim->second >= bytes;
  };
  const auto has_gone = [&](const Series& series) {
    return series.sort == Sort::kBlocks && is_claimed(series.stacks.begin()->first) &&
           std::ranges::max(series.bytes) - series.bytes[course.running - 1] >= bytes;
  };
  return (!former.empty() && is_claimed(former[0].id)) ||
         std::ranges::any_of(course.series, has_gone);
}

// In the first steps of a loop, a heap grows until its gaps fit what the loop asks for.
bool IsStillSettling(const Course& course, const Series& freed) {
  const std::optional<Rise> rise = SteadyRiseOf(course, freed.bytes);
  return rise && rise->top == course.running - 1 &&
         SaturatingSub(course.points[rise->top].allocated, course.points[rise->begin].allocated) <
             policy::kSettledAfterWork * rise->bytes;
}

std::optional<Finding> Judge(Inquiry& inquiry, const Recording& image, const Course& course,
                             const Series& freed) {
  const ProgramTime end = EndOfProgram(image);
  // Back from the end, for as long as half of it was there.
  size_t since = course.running;
  uint64_t most = 0;
  uint64_t least = UINT64_MAX;
  for (; since > 0 &&
         freed.bytes[since - 1] >= policy::kBulkOfUnreleased.Of(freed.bytes[course.running - 1]);
       --since) {
    most = std::max(most, freed.bytes[since - 1]);
    least = std::min(least, freed.bytes[since - 1]);
  }
  uint64_t all = 0;
  for (const Series& series : course.series) all += series.bytes[course.running - 1];
  // Tallies are rare while little is allocated. If much was, and not from it, it was there by then.
  const size_t before = SaturatingSub(since, 1);
  const bool was_passed_over =
      SaturatingSub(course.points[since].allocated, course.points[before].allocated) >=
      policy::kBulkOfUnreleased.Of(least);
  const uint64_t length = end.Since(course.points[was_passed_over ? before : since].time);
  if (least < policy::kLeastUnreleased * inquiry.min_finding || least == 0 ||
      freed.bytes[course.running - 1] < policy::kUnreleasedOfProcess.Of(all) ||
      ShareOfRun(image, length) < policy::kUnreleasedOfRun || IsStillSettling(course, freed))
    return std::nullopt;
  Finding finding{
      .cause = freed.detail == Detail::kPymalloc ? Cause::kSparseArenas : Cause::kFreedInHeap,
      .level = Level::kSuspected,
      .memory = Memory::kPrivate,
      .bytes = most,
      .count = 1,
      .seconds = Seconds(length),
      .at_peak = image.header.peak.time >= course.points[since].time,
      .pids = {image.header.pid},
      .burden = {.spans = SpansOf(image, course, freed.bytes), .counts_regardless = true}};
  finding.facts.library.package = known::FileNameOf(freed.library);
  const Tallied tally = TallyAtPeak(inquiry.run, image);
  const std::vector<StackRef> former = FormerStacks(image, tally, freed);
  if (IsOfAnotherFinding(inquiry, image, course, former, policy::kBulkOfUnreleased.Of(least)))
    return std::nullopt;
  AddLines(inquiry.run, former, SiteRole::kFreed, kMostFormerLines, finding);
  const recording::TallyState& peak = tally.state;
  if (former.empty() && peak.stack != recording::StackId{})
    inquiry.run.AddSite(finding.sites, {&image, peak.stack}, SiteRole::kPeak);
  AddPinningSite(inquiry.run, image, course, tally, freed, since, finding);
  if (freed.detail == Detail::kGlibc && peak.thread_arenas >= policy::kSmallestPile &&
      !finding.facts.is_of_one_dnn)
    finding.facts.thread_arenas = peak.thread_arenas;
  return finding;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  std::vector<Finding> findings;
  for (const Recording* image : inquiry.images) {
    const Course course = CourseOfHost(inquiry.run, *image);
    for (const Series& series : course.series) {
      if (series.sort != Sort::kFreed || course.running == 0) continue;
      if (auto finding = Judge(inquiry, *image, course, series))
        AddOrMerge(*std::move(finding), findings);
    }
  }
  return findings;
}

}  // namespace whoholds::analysis::unreleased
