#include "analysis/account/account.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/account/copied_pages.h"
#include "analysis/account/over_time.h"
#include "analysis/account/process_rows.h"
#include "analysis/policy.h"
#include "analysis/run/labels.h"
#include "analysis/tables/peak.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using Rows = std::vector<Draft>;

// Shrinks the chosen rows alike until they fit. Returns the room that is left.
uint64_t FitInto(uint64_t room, Rows& rows, Choice is_chosen) {
  const uint64_t bytes = BytesOf(rows, is_chosen);
  for (Draft& draft : rows) {
    if (!is_chosen(draft.row)) continue;
    if (bytes > room) draft.Resize(Scaled(draft.row.bytes, room, bytes));
  }
  return SaturatingSub(room, BytesOf(rows, is_chosen));
}

void AddPlainRow(const AccountRow& row, Rows& rows) {
  if (row.bytes > 0) rows.emplace_back().row = row;
}

// Makes the rows add up to the kernel's figures. They can be more, since processes share pages, and
// since a tally and a survey are not quite of one instant. Returns what they lack.
uint64_t Reconcile(const Peak& peak, bool has_unwatched, Rows& rows) {
  const auto is_pool = [](const AccountRow& row) { return row.what == Sort::kPool; };
  if (peak.pinned > 0) FitInto(SaturatingSub(BytesOf(rows, is_pool), peak.pinned), rows, is_pool);
  AddPlainRow({.what = Sort::kBlocks, .memory = Memory::kPinned, .bytes = peak.pinned}, rows);

  const auto is_private = [](const AccountRow& row) { return row.memory == Memory::kPrivate; };
  const auto take_excess_from = [&](Choice is_chosen) {
    const auto is_both = [&](const AccountRow& row) { return is_private(row) && is_chosen(row); };
    FitInto(SaturatingSub(peak.private_bytes + BytesOf(rows, is_both), BytesOf(rows, is_private)),
            rows, is_both);
  };
  // Sibling workers each count the old pages that their parent has replaced, though they share
  // them.
  take_excess_from([](const AccountRow& row) { return row.detail == Detail::kInherited; });
  take_excess_from([](const AccountRow& row) { return row.estimated; });
  const uint64_t unknown = FitInto(peak.private_bytes, rows, is_private);

  const uint64_t shared = FitInto(
      peak.shared, rows, [](const AccountRow& row) { return row.memory == Memory::kShared; });
  const auto is_mapped = [](const AccountRow& row) { return row.memory == Memory::kFile; };
  const auto is_data = [&](const AccountRow& row) {
    return is_mapped(row) && row.what == Sort::kFile;
  };
  // To the kernel, a file on tmpfs is shared memory.
  const uint64_t on_tmpfs = std::min(
      {shared, BytesOf(rows, is_data), SaturatingSub(BytesOf(rows, is_mapped), peak.file)});
  const uint64_t rest =
      FitInto(FitInto(peak.file + on_tmpfs, rows, is_data), rows,
              [&](const AccountRow& row) { return is_mapped(row) && !is_data(row); });
  // A watched process maps no large file unseen, so its other pages of files are libraries'.
  if (!has_unwatched)
    AddPlainRow({.what = Sort::kRuntime, .memory = Memory::kFile, .bytes = rest}, rows);
  return unknown + shared - on_tmpfs + (has_unwatched ? rest : 0);
}

uint64_t UnknownOf(const Recording& image, const Tallied& tally) {
  // All that a child shares is in its parent's rows.
  if (!image.forked_from.empty() && HasTallies(image)) return 0;
  uint64_t known = 0;
  for (const Share& share : tally.shares)
    known += share.memory == Memory::kPrivate ? share.bytes : 0;
  return SaturatingSub(PeakOf(image.header.peak).private_bytes, known);
}

class TreeAccount {
 public:
  TreeAccount(Run& run, Report& report)
      : run_(run), report_(report), clock_(run), history_(run, clock_) {}

  void Add() {
    const std::vector<size_t> living = history_.LivingAt(report_.peak_seconds);
    for (size_t i = 0; i < run_.images().size(); ++i) {
      const Recording& image = *run_.images()[i];
      const Tallied tally = TallyAtPeak(run_, image);
      report_.processes[i].peak.unattributed = UnknownOf(image, tally);
      if (std::ranges::binary_search(living, i)) AddProcess(i, tally, living.size() == 1);
    }
    Rows rows;
    for (auto& [key, group] : groups_) {
      if (group.processes > 1) {
        group.draft.row.pid = std::nullopt;
        group.draft.row.process = absl::StrCat(key.first, " (", group.processes, " processes)");
      }
      rows.push_back(std::move(group.draft));
    }
    for (auto& [key, draft] : mapped_) rows.push_back(std::move(draft));
    const bool has_unwatched = std::ranges::any_of(
        report_.unwatched, [](const Unwatched& each) { return each.peak > policy::kCounterNoise; });
    const uint64_t unknown =
        AddCopiedPages(clock_, report_, Reconcile(report_.peak, has_unwatched, rows), rows);
    AddPlainRow({.what = Sort::kUnknown, .bytes = unknown}, rows);
    report_.peak.unattributed = unknown;
    if (run_.images().size() == 1 && report_.processes.size() == 1)
      report_.processes[0].peak.unattributed = unknown;
    report_.account = FoldAndFinish(run_, std::move(rows), report_.peak.HostTotal());
    history_.AddToTimeline(report_);
  }

 private:
  struct Group {
    Draft draft;
    size_t processes = 0;
  };

  void AddProcess(size_t index, const Tallied& tally, bool is_alone) {
    const Recording& image = *run_.images()[index];
    const Process& process = report_.processes[index];
    const double seconds = clock_.SecondsOf(image, tally.state.time);
    const bool is_largest = largest_ == &image;
    const auto then = is_alone && is_largest
                          ? std::nullopt
                          : history_.OtherThanPeak(index, report_.peak_seconds, seconds);
    Drafts drafts =
        RowsOfProcess(run_, clock_, image, then ? WithoutAbsentStacks(image, tally) : tally);
    if (then) MoveTo(*then, seconds, drafts);
    if (is_largest && std::abs(seconds - report_.peak_seconds) <= Seconds(policy::kLasting)) {
      const Site site = run_.SiteOf({&image, tally.state.stack}, SiteRole::kPeak, false);
      if (site.line > 0 && std::ranges::any_of(site.stack, &Frame::user)) report_.peak_site = site;
    }
    for (auto& [key, draft] : drafts) {
      draft.row.pid = process.pid;
      draft.row.process = process.label;
      if (draft.row.memory == Memory::kFile) {
        // The processes of a host have the same pages of a file.
        Draft& most = mapped_[{image.host, key}];
        if (draft.row.bytes > most.row.bytes) most = std::move(draft);
        continue;
      }
      Group& group = groups_[{GroupLabel(process), key}];
      if (group.processes++ == 0) {
        group.draft = std::move(draft);
      } else {
        group.draft.Merge(draft);
      }
    }
  }

  // Those that had made no block by the run's peak, or had none left.
  Tallied WithoutAbsentStacks(const Recording& image, Tallied tally) const {
    std::set<recording::StackId> absent;
    for (const recording::AllocationSiteRecord& site : image.allocation_sites) {
      if (site.total_blocks > 0 &&
          (clock_.SecondsOf(image, site.first_born) > report_.peak_seconds ||
           (site.last_freed.IsSet() &&
            clock_.SecondsOf(image, site.last_freed) < report_.peak_seconds &&
            std::ranges::count(image.live_blocks, site.stack, &recording::BlockRecord::stack) ==
                0))) {
        absent.insert(site.stack);
      }
    }
    std::erase_if(tally.shares, [&](const Share& share) { return absent.contains(share.stack); });
    return tally;
  }

  // Of other moments than its own peak, a process has only the sum of each sort.
  static void MoveTo(const recording::BytesBySort& sums, double seconds, Drafts& drafts) {
    recording::BytesBySort at_peak{};
    for (const auto& [key, draft] : drafts)
      at_peak[static_cast<size_t>(draft.row.what)] += draft.row.bytes;
    for (auto& [key, draft] : drafts) {
      const auto sort = static_cast<size_t>(draft.row.what);
      if (draft.row.what == Sort::kRuntime ||
          std::max(sums[sort], at_peak[sort]) - std::min(sums[sort], at_peak[sort]) <=
              policy::kRunToRunNoise.Of(at_peak[sort]))
        continue;
      draft.Resize(Scaled(draft.row.bytes, sums[sort], at_peak[sort]));
      draft.row.estimated = true;
      if (!draft.row.holders.empty() && !draft.row.holders_seconds)
        draft.row.holders_seconds = seconds;
    }
    for (size_t sort = 0; sort < static_cast<size_t>(Sort::kFile); ++sort) {
      if (at_peak[sort] == 0)
        DraftFor(drafts, {.what = static_cast<Sort>(sort), .estimated = true}).Add({}, sums[sort]);
    }
  }

  Run& run_;
  Report& report_;
  const Recording* largest_ = LargestImage(run_);
  RunClock clock_;
  SortHistory history_;
  std::map<std::pair<std::string, DraftKey>, Group>
      groups_;  // Workers of one kind share their rows.
  std::map<std::pair<std::string, DraftKey>, Draft> mapped_;
};

}  // namespace

void AddAccount(Run& run, Report& report) {
  if (!run.images().empty()) TreeAccount(run, report).Add();
}

std::vector<AccountRow> PresentAccount(Run& run, const Recording& image) {
  const Tallied tally = LatestTally(image);
  Rows rows;
  for (auto& [key, draft] : RowsOfProcess(run, RunClock(run), image, tally))
    rows.push_back(std::move(draft));
  const recording::BytesByMemory& kernel = tally.state.kernel;
  const Peak now{.private_bytes = kernel[0], .file = kernel[1], .shared = kernel[2]};
  const uint64_t unknown = Reconcile(now, false, rows);
  if (image.forked_from.empty()) {
    AddPlainRow({.what = Sort::kUnknown, .bytes = unknown}, rows);
  } else {
    AddPlainRow({.what = Sort::kUnknown, .detail = Detail::kInherited, .bytes = unknown}, rows);
  }
  return FoldAndFinish(run, std::move(rows), now.HostTotal());
}

}  // namespace whoholds::analysis
