#include "analysis/account/copied_pages.h"

#include <algorithm>

#include "analysis/account/shares.h"
#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

bool IsCopy(const AccountRow& row) { return row.detail == Detail::kInherited; }

void AddCopies(Sort sort, uint64_t bytes, const std::vector<std::string>& holders,
               std::vector<Draft>& rows) {
  if (bytes == 0) return;
  AccountRow& row = rows.emplace_back().row;
  row = {.what = sort, .detail = Detail::kInherited, .process = "forked workers"};
  row.bytes = bytes;
  row.estimated = true;
  row.holders = holders;
}

// The private pages that a forked child began with.
uint64_t InheritedBy(const Member& member) {
  if (!member.images.empty()) {
    for (const auto& [fork, tail] : member.images.front()->All<recording::ForkRecord>()) {
      if (fork.private_bytes != 0) return fork.private_bytes;
    }
  }
  // It may have grown before the launcher first looked, but not by pages that it shares.
  return SaturatingSub(member.record.base.rss, member.record.base.uss);
}

// The private pages that it got by growing. Copying a page makes no process grow.
uint64_t GrownBy(const Member& member, MachineTime time) {
  uint64_t not_private = 0;
  for (const Recording* image : member.images) {
    const Samples& own = image->timeline;
    const auto after = std::ranges::lower_bound(own, time, {}, &recording::TimelineSample::time);
    if (after == own.end()) {
      if (!own.empty()) not_private = recording::Sum(own.back().kernel) - own.back().kernel[0];
      continue;
    }
    if (time < image->header.started && image != member.images.front()) break;  // At an exec.
    const auto before = after == own.begin() ? after : after - 1;
    return SaturatingSub(std::max(before->kernel[0], after->kernel[0]),
                         image->forked_from.empty() ? 0 : InheritedBy(member));
  }
  return SaturatingSub(member.record.most.rss,
                       not_private + (member.record.forked != 0 ? InheritedBy(member) : 0));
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
uint64_t CopiedAtPeak(const RunClock& clock, const Report& report) {
  uint64_t grown = 0;
  bool has_fork = false;
  for (const Tree& tree : clock.trees().all()) {
    const MachineTime time = clock.TimeIn(tree, report.peak_seconds);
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
  uint64_t tallied = BytesOf(rows, [](const AccountRow& row) {
    return IsCopy(row) && row.what == Sort::kObjects && !row.imported;
  });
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

uint64_t AddCopiedPages(const RunClock& clock, const Report& report, uint64_t unknown,
                        std::vector<Draft>& rows) {
  unknown = AddCopiedObjects(report, unknown, rows);
  // Of the other copies, only the sum is measured. They are taken to be of the same sorts as the
  // program's data. As in a worker's tally, a page of freed heap counts among the small blocks.
  const uint64_t untallied =
      std::min(SaturatingSub(CopiedAtPeak(clock, report), BytesOf(rows, IsCopy)), unknown);
  std::map<Sort, uint64_t> data;
  uint64_t all_data = 0;
  for (const Draft& draft : rows) {
    const AccountRow& row = draft.row;
    if (!IsCopy(row) && row.memory == Memory::kPrivate && row.what <= Sort::kPool &&
        !row.imported) {
      data[row.what == Sort::kFreed ? Sort::kSmallBlocks : row.what] += row.bytes;
      all_data += row.bytes;
    }
  }
  for (const auto& [sort, bytes] : data) {
    const uint64_t part = std::min(Scaled(untallied, bytes, all_data), unknown);
    AddCopies(sort, part, {}, rows);
    unknown -= part;
  }
  return unknown;
}

}  // namespace whoholds::analysis
