#include "analysis/detectors/growth/growth.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "analysis/account/origins.h"
#include "analysis/detectors/growth/course.h"
#include "analysis/detectors/growth/owners.h"
#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/merge.h"
#include "analysis/policy.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/words.h"
#include "recording/format/job_format.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostGrowingLines = 5;
constexpr size_t kMostGrowingHolders = 4;

struct GrowingPart {
  const Series* series;
  Rise rise;
  std::optional<Owner> owner;
  bool is_taken_along = false;  // Its pile is named after another part's holder.
};

// The parts that one variable holds, or those that nothing is seen to hold.
using Pile = std::vector<GrowingPart>;

uint64_t BytesOf(const Pile& pile) {
  uint64_t bytes = 0;
  for (const GrowingPart& part : pile) bytes += part.rise.bytes;
  return bytes;
}

// A census counts all of a holder's small objects at once, whichever line made them.
uint64_t SeenHeld(const Pile& pile) {
  uint64_t blocks = 0;
  uint64_t objects = 0;
  for (const GrowingPart& part : pile) {
    if (!part.owner) continue;
    blocks += part.series->sort == Sort::kBlocks ? part.rise.bytes : 0;
    objects = std::max(objects, part.owner->bytes);
  }
  return blocks + objects;
}

recording::StackId MainStackOf(const Series& series) {
  return std::ranges::max_element(series.stacks, {}, [](const auto& each) { return each.second; })
      ->first;
}

// An arena goes to whichever line finds the last one full, which may make only temporaries. The
// line that adds to the container is sure.
recording::StackId StackToShow(const GrowingPart& part) {
  const bool has_container = part.owner && part.owner->container != recording::StackId{};
  return has_container ? part.owner->container : MainStackOf(*part.series);
}

class GrowthJudge {
 public:
  GrowthJudge(Inquiry& inquiry, const Recording& image, Course course)
      : inquiry_(inquiry), run_(inquiry.run), image_(image), course_(std::move(course)) {}

  void AddFindings(std::vector<Finding>& findings) {
    for (Pile& pile : Piles()) {
      std::ranges::stable_sort(pile, std::greater(),
                               [](const GrowingPart& part) { return part.rise.bytes; });
      std::vector<uint64_t> bytes(course_.points.size());
      for (const GrowingPart& part : pile)
        std::ranges::transform(bytes, part.rise.kept, bytes.begin(), std::plus());
      std::optional<Rise> rise = SteadyRiseOf(course_, bytes);
      if (rise && pile.front().series->sort == Sort::kObjects)
        rise->time_to_free = rise->bytes / kMiB * policy::kTimeToFreeMiBOfObjects;
      if (rise && inquiry_.IsLargeEnough(rise->bytes) && IsFault(pile, *rise))
        findings.push_back(ToFinding(pile, *rise));
    }
  }

 private:
  const recording::CourseRecord::Point& At(size_t index) const { return course_.points[index]; }
  ProgramPeriod PeriodOf(const Rise& rise) const {
    return {At(rise.begin).time, At(rise.top).time};
  }
  bool WasCutOff() const { return image_.header.ending != Ending::kExit; }

  bool IsClaimed(const Series& series) const {
    return series.sort == Sort::kBlocks &&
           inquiry_.claimed_stacks.contains({&image_, MainStackOf(series)});
  }

  // Either its pages come in bit by bit, but its size was chosen before. Or each step's blocks are
  // gone before the next makes larger ones, as when the inputs are sorted by length.
  bool OnlySeemsToGrow(const Series& series, const Rise& rise) const {
    const auto site = std::ranges::find(image_.allocation_sites, MainStackOf(series),
                                        &recording::AllocationSiteRecord::stack);
    if (series.sort != Sort::kBlocks || site == image_.allocation_sites.end()) return false;
    return site->total_blocks < policy::kFewestSteps ||
           (site->fresh_starts >= policy::kFewestSteps &&
            site->last_fresh_start > At((rise.begin + rise.top) / 2).time);
  }

  std::vector<Pile> Piles() {
    std::map<std::string, Pile> by_variable;
    for (const Series& series : course_.series) {
      std::optional<Rise> rise =
          series.sort != Sort::kFreed ? SteadyRiseOf(course_, series.bytes) : std::nullopt;
      if (!rise || rise->bytes < policy::kSmallestPart.Of(inquiry_.min_finding) ||
          IsClaimed(series) || OnlySeemsToGrow(series, *rise) ||
          run_.LineOf({&image_, MainStackOf(series)}).importing)
        continue;
      std::optional<Owner> owner = OwnerOf(series, *rise);
      by_variable[owner ? owner->Variable() : ""].push_back(
          {&series, *std::move(rise), std::move(owner)});
    }
    std::vector<Pile> all;
    all.reserve(by_variable.size());
    for (auto& [variable, pile] : by_variable) all.push_back(std::move(pile));
    const auto rank = [](const Pile& pile) {
      const std::optional<Owner>& owner = pile.front().owner;
      return std::pair(!owner ? 0 : owner->is_one_of_several ? 1 : 2, BytesOf(pile));
    };
    std::ranges::stable_sort(all, std::greater(), rank);
    // No snapshot sees into an extension's objects, and one of several ways may lead through any
    // variable. Such growth is taken for that of the holder which grew along with it.
    std::vector<Pile> piles;
    for (Pile& pile : all) {
      const size_t earlier = piles.size();
      const bool has_own_holder = rank(pile).first == 2;
      piles.emplace_back();
      for (GrowingPart& part : pile) {
        const auto along = std::find_if(piles.begin(), piles.end() - 1, [&](const Pile& other) {
          const ProgramPeriod period = PeriodOf(part.rise);
          return !has_own_holder && BytesOf(other) >= policy::kHeldOfOwner.Of(part.rise.bytes) &&
                 period.Clip(PeriodOf(other.front().rise)).length() >=
                     policy::kOverlapOfGrowths.Of(period.length());
        });
        part.is_taken_along = along != piles.end() - 1;
        along->push_back(std::move(part));
      }
      if (piles[earlier].empty()) piles.pop_back();
    }
    return piles;
  }

  std::optional<Owner> OwnerOf(const Series& series, const Rise& rise) {
    if (series.sort == Sort::kBlocks)
      return OwnerOfBlocks(run_, image_, MainStackOf(series), PeriodOf(rise));
    if (series.sort != Sort::kObjects) return std::nullopt;
    if (auto owner = OwnerOfShare(PeriodOf(rise), rise.bytes, policy::kHeldOfOwner)) return owner;
    // Counts of objects end with the budget. Who held the growth until then is taken to hold the
    // rest.
    const auto counts = image_.All<recording::CountedGroupRecord>();
    if (counts.empty()) return std::nullopt;
    size_t last = 0;
    while (last < rise.late &&
           image_.OnMachineClock(At(last).time) < counts.back().record.group.time)
      ++last;
    if (last == rise.late || !inquiry_.IsLargeEnough(rise.kept[last])) return std::nullopt;
    return OwnerOfShare({At(0).time, At(last).time}, rise.kept[last], policy::kBulkOfGrowth);
  }

  std::optional<Owner> OwnerOfShare(ProgramPeriod period, uint64_t bytes, policy::Share share) {
    const std::vector<Owner> owners = OwnersOfObjects(run_, image_, period, bytes);
    const bool explains = !owners.empty() && owners[0].bytes >= share.Of(bytes);
    return explains ? std::optional(owners[0]) : std::nullopt;
  }

  // A library read it from a file. Text that is parsed from memory may as well be a request.
  bool WasLoaded(const GrowingPart& part) const {
    if (part.owner && part.owner->is_from_file) return true;
    for (const Frame& frame : run_.PythonFramesOf({&image_, MainStackOf(*part.series)})) {
      if (frame.user) break;
      if (known::StartsWithWord(frame.function, known::kReaderWords) &&
          frame.function != known::kParsesText)
        return true;
    }
    return false;
  }

  // Without the tracker's own pauses.
  uint64_t BusyTime(size_t from, size_t to) const {
    const uint64_t paused = SaturatingSub(
        image_.OnMachineClock(At(to).time).Since(image_.OnMachineClock(At(from).time)),
        At(to).time.Since(At(from).time));
    return SaturatingSub(At(to).processor_time, At(from).processor_time + paused);
  }

  // The last tally may come well before the end, and the program is taken to go on as it did.
  uint64_t BusyTimeAfter(size_t from) const {
    const size_t last = course_.running - 1;
    const auto seen = static_cast<double>(At(last).time.Since(At(from).time) + 1);
    const auto whole = static_cast<double>(EndOfProgram(image_).Since(At(from).time));
    return static_cast<uint64_t>(static_cast<double>(BusyTime(from, last)) *
                                 std::clamp(whole / seen, 1.0, policy::kMostBeyondLastTally));
  }

  // It had no bound but the size of its GPU.
  bool EndsInRefusal(const Rise& rise) const {
    const auto failure = RefusalOf(image_);
    if (!failure || failure->device != course_.gpu || failure->time < At(rise.late - 1).time)
      return false;
    size_t last = rise.late;
    while (last + 1 < course_.running && At(last + 1).time <= failure->time) ++last;
    return rise.kept[last] >= policy::kBulkOfGrowth.Of(rise.bytes) && !IsFollowedByWork(rise, last);
  }

  // A warm-up, a cache that has filled and a load are all followed by more work than they took.
  bool IsFollowedByWork(const Rise& rise, size_t until) const {
    return SaturatingSub(At(until).allocated, At(rise.late).allocated) >
           policy::kMostWorkAfter.Of(WorkOf(rise));
  }
  uint64_t WorkOf(const Rise& rise) const {
    return SaturatingSub(At(rise.late).allocated, At(rise.begin).allocated);
  }

  bool IsStillGrowing(const Rise& rise) const {
    return EndsInRefusal(rise) ||
           EndOfProgram(image_).Since(At(rise.top).time) <=
               rise.time_to_free + policy::kLongestPauseAtEnd.Of(PeriodOf(rise).length());
  }

  bool OutlivesTeardown(const Rise& rise) const {
    return course_.running < course_.points.size() &&
           rise.kept.back() >= policy::kBulkOfGrowth.Of(rise.bytes);
  }

  // One long call of a library may need all that it takes, also if a loop came before it.
  bool IsInLoop(const Rise& rise) const {
    const auto turns_from = [&](size_t index) {
      return SaturatingSub(At(rise.top).turns, At(index).turns);
    };
    size_t halfway = rise.begin;
    while (halfway < rise.top && rise.kept[halfway + 1] <= rise.bytes / 2) ++halfway;
    return turns_from(rise.begin) >= policy::kFewestTurns &&
           turns_from(halfway) >= policy::kFewestTurns / 2;
  }

  // A backlog: it is worked off bit by bit.
  bool Drains(const Rise& rise) const {
    const auto after = std::span(rise.kept).first(course_.running).subspan(rise.top);
    const uint64_t edge = policy::kEdgeOfGrowth.Of(rise.bytes);
    size_t levels = 0;
    for (size_t i = 1; i < after.size(); ++i) {
      if (SaturatingSub(after[i - 1], after[i]) > policy::kLargestStep.Of(rise.bytes)) return false;
      levels += after[i] < after[i - 1] && after[i] > edge && after[i] + edge < rise.bytes ? 1 : 0;
    }
    return levels >= policy::kFewestLevelsOfDrain &&
           after.back() <= policy::kBulkOfGrowth.Of(rise.bytes);
  }

  // A bounded pool goes up and down, and has its highest point by chance.
  bool Rebounds(const Rise& rise) const {
    uint64_t lowest = UINT64_MAX;
    for (const uint64_t bytes : std::span(rise.kept).first(course_.running).subspan(rise.top)) {
      lowest = std::min(lowest, bytes);
      if (bytes - lowest >= policy::kLeastRebound.Of(rise.bytes)) return !IsStillGrowing(rise);
    }
    return false;
  }

  bool IsFault(const Pile& pile, const Rise& rise) const {
    uint64_t rightful = 0;
    for (const GrowingPart& part : pile) {
      const bool is_rightful =
          (part.owner && part.owner->is_rightful) || (!WasCutOff() && WasLoaded(part));
      rightful += is_rightful ? part.rise.bytes : 0;
    }
    const auto held = std::ranges::find_if(
        pile, [](const GrowingPart& part) { return part.owner && !part.is_taken_along; });
    if (rightful > policy::kRightfulOfPile.Of(BytesOf(pile)) ||
        (held != pile.end() && held->owner->is_rightful) || Rebounds(rise))
      return false;
    // Threads that start and end in turn rise and fall alike, but nobody works their locals off.
    if (held != pile.end() && held->owner->can_be_queue && Drains(rise)) return true;
    if (IsFollowedByWork(rise, course_.running - 1) && !EndsInRefusal(rise)) return false;
    // A load keeps most of what it allocates. A leak is a by-product.
    const bool is_by_product =
        WorkOf(rise) >= policy::kByProductOfWork * (rise.kept[rise.late] - rise.kept[rise.begin]);
    const Sort sort = pile.front().series->sort;
    if (held == pile.end()) {
      // What is free in a pool cannot be told from what is in use.
      if (sort == Sort::kPool && rise.bytes < policy::kLeastUnreleased * inquiry_.min_finding)
        return false;
      const bool is_lost = sort != Sort::kPool && (OutlivesTeardown(rise) || WasCutOff());
      const bool shows_its_work = sort == Sort::kBlocks || sort == Sort::kSmallBlocks;
      if ((!IsInLoop(rise) && !is_lost) || (shows_its_work && !is_by_product)) return false;
    }
    // The interpreter reuses its small objects unseen, so only time tells that it went on working.
    if (sort == Sort::kObjects &&
        BusyTimeAfter(rise.top) >
            rise.time_to_free + policy::kMostComputingAfter.Of(BusyTime(rise.begin, rise.top)))
      return false;
    return is_by_product || IsStillGrowing(rise) ||
           (sort != Sort::kObjects && PeriodOf(rise).length() >= policy::kSlowerThanLoad);
  }

  void AddOwners(const Pile& pile, Finding& finding) const {
    for (const GrowingPart& part : pile) {
      if (!part.owner || part.is_taken_along) continue;
      if (finding.holders.empty()) {
        finding.cause = part.owner->is_rebuilt ? Cause::kGrowingBuffer : Cause::kGrowingContainer;
        finding.cut = part.owner->is_one_of_several ? "" : part.owner->Variable();
        finding.facts.items = part.owner->items;
        finding.facts.owner = part.owner->resettable;
      }
      const size_t before = finding.holders.size();
      AddOnce(finding.holders, part.owner->path, kMostGrowingHolders);
      if (finding.holders.size() > before && part.series->sort == pile.front().series->sort)
        finding.count += part.owner->count;
    }
  }

  Finding ToFinding(const Pile& pile, const Rise& rise) {
    const Series& largest = *pile.front().series;
    const uint64_t length = PeriodOf(rise).length();
    Finding finding{.cause = OutlivesTeardown(rise) && largest.sort != Sort::kPool
                                 ? Cause::kGrowingLoss
                                 : Cause::kGrowingUnheld,
                    .level = Level::kSuspected,
                    .memory = largest.memory,
                    .bytes = rise.bytes,
                    .seconds = Seconds(length),
                    .pids = {image_.header.pid}};
    if (course_.gpu) finding.device = DeviceName(run_, image_, *course_.gpu);
    Facts& facts = finding.facts;
    facts.bytes_per_second =
        static_cast<double>(rise.kept[rise.top] - rise.kept[rise.begin]) / Seconds(length + 1);
    facts.sort = largest.sort;
    facts.is_still_growing = IsStillGrowing(rise);
    AddOwners(pile, finding);
    if (finding.holders.empty() && largest.sort == Sort::kObjects)
      facts.items = TypesOfObjects(image_, PeriodOf(rise));
    std::multimap<uint64_t, StackRef, std::greater<>> by_size;
    for (const GrowingPart& part : pile) {
      for (const auto& [stack, bytes] : part.series->stacks)
        finding.burden.stacks.emplace(&image_, stack);
      if (part.rise.bytes >= policy::kMadeByLine.Of(BytesOf(pile)) || by_size.empty())
        by_size.emplace(part.rise.bytes, StackRef{&image_, StackToShow(part)});
    }
    std::vector<StackRef> stacks;
    for (const auto& [bytes, stack] : by_size) stacks.push_back(stack);
    AddLines(run_, stacks, SiteRole::kAllocated, kMostGrowingLines, finding);
    facts.library = run_.LibraryCallOf(stacks[0]);
    const std::string native =
        largest.sort == Sort::kPool ? largest.library : CallingLibrary(run_, stacks[0]);
    if (facts.library.package.empty() && largest.sort != Sort::kObjects)
      facts.library.package = run_.user_code().PackageOf(native);
    Burden& burden = finding.burden;
    burden.spans = SpansOf(image_, course_, rise.kept);
    const MachineTime peak = image_.OnMachineClock(PeakTimeOf(image_, course_.gpu));
    finding.at_peak = std::ranges::any_of(burden.spans, [&](const HeldSpan& span) {
      return span.time.Contains(peak) && span.bytes >= policy::kBulkOfGrowth.Of(rise.bytes);
    });
    // What a global has gathered by the end would go on growing in a longer run. One that was seen
    // with little of it may just hold the newest, while the rest waits for the collector.
    burden.lasts_to_end = facts.is_still_growing && !finding.holders.empty() &&
                          finding.holders[0].starts_with("global ") &&
                          SeenHeld(pile) >= policy::kBulkOfGrowth.Of(rise.bytes);
    burden.share_of_run = burden.lasts_to_end ? ShareOfRun(image_, length) : 0;
    burden.counts_regardless = facts.is_still_growing && WasCutOff() && !finding.holders.empty();
    return finding;
  }

  Inquiry& inquiry_;
  Run& run_;
  const Recording& image_;
  const Course course_;
};

// The same growth in a worker that ran at the same time adds to the finding.
void AddOfWorker(Finding finding, const Inquiry& inquiry, std::vector<Finding>& findings) {
  const auto same = std::ranges::find_if(findings, [&](const Finding& other) {
    return IsSameFault(finding, other) && finding.pids != other.pids;
  });
  if (same == findings.end()) return findings.push_back(std::move(finding));
  const MachineTime started = finding.burden.spans.front().image->header.started;
  const bool overlaps = inquiry.trees.EndOf(*same->burden.spans.front().image) > started;
  const uint64_t most = std::max(same->bytes, finding.bytes);
  Merge(finding, *same);
  if (!overlaps) same->bytes = most;
}

}  // namespace

std::vector<Finding> FindGrowth(Inquiry& inquiry) {
  std::vector<Finding> all;
  for (const Recording* image : inquiry.images) {
    std::vector<Finding> findings;
    for (Course& course : CoursesOf(inquiry.run, *image))
      GrowthJudge(inquiry, *image, std::move(course)).AddFindings(findings);
    for (Finding& finding : findings) AddOfWorker(std::move(finding), inquiry, all);
  }
  return all;
}

}  // namespace whoholds::analysis
