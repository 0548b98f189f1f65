#include "analysis/account/copied_pages.h"

#include <algorithm>

#include "analysis/account/shares.h"
#include "analysis/policy.h"
#include "analysis/run/clocks.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

bool IsCopy(const AccountRow& row) { return row.detail == Detail::kInherited; }

bool IsCopyOf(Sort sort, const AccountRow& row) {
  return IsCopy(row) && row.what == sort && !row.imported;
}

// To the largest row of such copies that has no holders, if there is one.
void AddCopies(Sort sort, uint64_t bytes, const std::vector<std::string>& holders,
               std::vector<Draft>& rows) {
  if (bytes == 0) return;
  Draft* same = nullptr;
  for (Draft& draft : rows) {
    if (IsCopyOf(sort, draft.row) && draft.row.holders.empty() &&
        (same == nullptr || draft.row.bytes > same->row.bytes))
      same = &draft;
  }
  if (same == nullptr) {
    same = &rows.emplace_back();
    same->row = {.what = sort, .detail = Detail::kInherited, .process = "forked workers"};
  }
  same->row.bytes += bytes;
  same->row.estimated = true;
  same->row.holders = holders;
}

// The private pages that it got by growing. Copying a page makes no process grow.
uint64_t GrownBy(const Member& member, MachineTime time) {
  const recording::MemberRecord& record = member.record;
  for (const Recording* image : member.images) {
    const Samples& own = image->timeline;
    const auto after = std::ranges::lower_bound(own, time, {}, &recording::TimelineSample::time);
    if (after == own.end()) continue;
    if (time < image->header.started && image != member.images.front()) break;  // At an exec.
    const auto before = after == own.begin() ? after : after - 1;
    return SaturatingSub(std::max(before->kernel[0], after->kernel[0]),
                         image->forked_from.empty() ? 0 : own.front().kernel[0]);
  }
  return SaturatingSub(record.most.rss, record.forked != 0 ? record.base.rss : 0);
}

// The launcher forgets workers that only repeat others, but for those of the highest moment.
bool KnowsAllMembers(const Tree& tree, MachineTime time) {
  if (tree.file == nullptr || (tree.record.finished == 0 && time > tree.record.last_poll))
    return false;
  const MachineTime highest = tree.PeakTime();
  return tree.record.folded == 0 ||
         std::max(time, highest).Since(std::min(time, highest)) < policy::kLasting;
}

// The private pages at the peak, less what all processes had grown by. As in a worker's tally, that
// includes old pages that only the children still have.
uint64_t CopiedAtPeak(const Run& run, const Report& report) {
  const Trees trees(run);
  const Clocks clocks(trees);
  uint64_t grown = 0;
  bool has_fork = false;
  for (const Tree& tree : trees.all()) {
    const MachineTime time = clocks.TimeIn(tree, report.peak_seconds);
    // A recording from before the account has too few rows to say what sorts were copied.
    const auto has_tallies = [](const Recording* image) { return HasTallies(*image); };
    if (!KnowsAllMembers(tree, time) || std::ranges::none_of(tree.images, has_tallies)) return 0;
    for (const Member& member : tree.members) {
      if (time < member.record.first_seen || member.record.last_seen < time) continue;
      has_fork |= member.record.forked != 0;
      grown += GrownBy(member, time);
    }
  }
  return has_fork ? SaturatingSub(report.peak.private_bytes, grown) : 0;
}

// The launcher looks at the very pages of the objects that a parent's variables keep.
uint64_t AddCopiedObjects(const Report& report, uint64_t unknown, std::vector<Draft>& rows) {
  uint64_t tallied = 0;
  for (const Draft& draft : rows)
    tallied += IsCopyOf(Sort::kObjects, draft.row) ? draft.row.bytes : 0;
  for (const Finding& finding : report.findings) {
    if (finding.cause != Cause::kCopiedPages) continue;
    const uint64_t bytes = std::min(SaturatingSub(finding.bytes, tallied), unknown);
    tallied = SaturatingSub(tallied, finding.bytes);
    unknown -= bytes;
    AddCopies(Sort::kObjects, bytes, finding.holders, rows);
  }
  return unknown;
}

}  // namespace

uint64_t AddCopiedPages(const Run& run, const Report& report, uint64_t unknown,
                        std::vector<Draft>& rows) {
  unknown = AddCopiedObjects(report, unknown, rows);
  // Of the other copies, only the sum is measured. They are taken to be of the same sorts as the
  // program's data. As in a worker's tally, a page of freed heap counts among the small blocks.
  uint64_t untallied = CopiedAtPeak(run, report);
  std::map<Sort, uint64_t> data;
  uint64_t all_data = 0;
  for (const Draft& draft : rows) {
    const AccountRow& row = draft.row;
    if (IsCopy(row)) {
      untallied = SaturatingSub(untallied, row.bytes);
    } else if (row.memory == Memory::kPrivate && row.what <= Sort::kPool && !row.imported) {
      data[row.what == Sort::kFreed ? Sort::kSmallBlocks : row.what] += row.bytes;
      all_data += row.bytes;
    }
  }
  untallied = std::min(untallied, unknown);
  for (const auto& [sort, bytes] : data) {
    const uint64_t part = std::min(Scaled(untallied, bytes, all_data), unknown);
    AddCopies(sort, part, {}, rows);
    unknown -= part;
  }
  return unknown;
}

}  // namespace whoholds::analysis
