#include "cli/monitor/tree_meter.h"

#include <algorithm>
#include <utility>

#include "platform/process.h"
#include "platform/range.h"
#include "recording/format/series.h"

namespace whoholds::cli {
namespace {

using recording::BytesByMemory;
using recording::Sum;

using platform::kSecond;
constexpr uint64_t kCallsToSweepOne = 500;  // Its mappings, as so many plain calls.
constexpr size_t kPrivate = 0;
constexpr size_t kFile = 1;
constexpr size_t kShared = 2;

uint64_t Distance(uint64_t a, uint64_t b) { return std::max(a, b) - std::min(a, b); }

}  // namespace

void Series::Add(const recording::TimelineSample& sample) {
  recording::AddSample(sample, samples_, count_, interval_);
}

void TreeMeter::Poll(absl::FunctionRef<bool(Pid)> is_orphan) {
  const uint64_t began = ThreadTime();
  const uint64_t shared_before = Total()[kShared];
  Change change;
  Update(change);
  Discover(is_orphan, change);
  poll_cost_ = ThreadTime() - began;
  const MachineTime now = MonotonicNow();
  doubt_ += change.doubt;
  if (WantsSweep(now, change.doubt <= Sum(Total()) / 1000) &&
      governor_.Allows(recording::Job::kSharedPages, WorkOfSweep(), doubt_)) {
    Sweep();
  }
  Record(now, change.spike, shared_before);
  polled_at_ = now;
}

void TreeMeter::LoseRoot() {
  if (living_.contains(root_)) End(root_);
  root_ = 0;
}

std::optional<Residency> TreeMeter::ReadProgram(Pid pid, Member& member) const {
  const MachineTime began = MonotonicNow();
  std::optional<Residency> now = ReadResidency(pid);
  if (!now) return now;
  const Residency& last = member.residency;
  // Only a rise can be the library's doing, so an idle process costs no look at its recording.
  if (Sum(now->rss) > Sum(last.rss) ||
      now->high_water > std::max(last.high_water, member.scratch_high_water)) {
    const ScratchWatch::Use use = scratch_.Since(pid, began);
    if (use.spoils_reading) return last;
    member.scratch_high_water = use.high_water;
  }
  if (now->high_water <= member.scratch_high_water) now->high_water = Sum(now->rss);
  return now;
}

void TreeMeter::Discover(absl::FunctionRef<bool(Pid)> is_orphan, Change& change) {
  std::vector<Pid> strangers;
  std::map<Pid, ProcessStat> fresh;
  for (const Pid pid : ListProcessIds()) {
    if (std::ranges::binary_search(strangers_, pid)) {
      strangers.push_back(pid);
    } else if (const auto stat = living_.contains(pid) ? std::nullopt : ReadStat(pid)) {
      fresh.emplace(pid, *stat);
    }
  }
  const auto belongs = [&](Pid pid) {
    // Ids wrap round, so a child's may be the lower.
    for (size_t steps = 0; steps <= fresh.size(); ++steps) {
      if (living_.contains(pid) || (pid == root_ && pid != 0)) return true;
      const auto found = fresh.find(pid);
      if (found == fresh.end()) break;
      pid = found->second.parent;
    }
    return false;
  };
  for (const auto& [pid, stat] : fresh) {
    if (!belongs(pid) && !is_orphan(pid)) {
      strangers.push_back(pid);
    } else if (Admit(pid, stat)) {
      change.doubt += Sum(living_[pid].residency.rss);
    }
  }
  std::ranges::sort(strangers);
  strangers_ = std::move(strangers);
}

bool TreeMeter::Admit(Pid pid, const ProcessStat& stat) {
  const MachineTime began = MonotonicNow();
  std::optional<Residency> residency = ReadResidency(pid);
  // After vfork, and until its exec, the memory that it shows is its parent's.
  if (!residency || (stat.forked && residency == ReadResidency(stat.parent))) return false;
  const ScratchWatch::Use use = scratch_.Since(pid, began);
  if (use.spoils_reading) return false;
  if (residency->high_water <= use.high_water) residency->high_water = Sum(residency->rss);
  Member& member = living_[pid];
  member.record = {.pid = pid, .parent = stat.parent, .first_seen = MonotonicNow()};
  member.stat = stat;
  member.residency = *residency;
  if (!stat.forked) member.shares = {.pss = {residency->rss[kPrivate]}};
  if (living_.size() == 1) member.shares.pss = residency->rss;
  member.shares.uss = member.shares.pss[kPrivate];
  return true;
}

void TreeMeter::Update(Change& change) {
  BytesByMemory largest{};
  for (const auto& [pid, member] : living_) {
    for (const size_t kind : {kFile, kShared})
      largest[kind] = std::max(largest[kind], member.residency.rss[kind]);
  }
  const uint64_t before = Sum(Total());
  uint64_t rise = 0;    // Of the process whose high-water mark rose most above its last RSS.
  uint64_t fallen = 0;  // What the others may have given back by then.
  uint64_t own_fall = 0;
  std::vector<Pid> gone;
  for (auto& [pid, member] : living_) {
    const auto stat = ReadStat(pid);
    const auto now =
        stat && stat->birth == member.stat.birth ? ReadProgram(pid, member) : std::nullopt;
    const uint64_t pss = Sum(member.shares.pss);
    if (!now) {
      gone.push_back(pid);
      fallen += pss;
      change.doubt += Sum(member.residency.rss);
      continue;
    }
    const Residency old = member.residency;
    const bool same_image = stat->forked == member.stat.forked;
    Carry(member, *stat, *now, largest, change);
    const uint64_t fall = SaturatingSub(pss, Sum(member.shares.pss));
    fallen += fall;
    if (!same_image || now->high_water <= old.high_water) continue;
    const uint64_t mapped =
        std::max(old.rss[kFile], now->rss[kFile]) + std::max(old.rss[kShared], now->rss[kShared]);
    const uint64_t own = SaturatingSub(now->high_water, old.rss[kPrivate] + mapped);
    if (own > rise) std::tie(rise, own_fall) = std::pair(own, fall);
  }
  for (const Pid pid : gone) End(pid);
  // A lone process measures its own highs, and knows what they consisted of.
  if (rise > 0 && living_.size() > 1)
    change.spike = SaturatingSub(before + rise, fallen - own_fall);
}

void TreeMeter::Carry(Member& member, const ProcessStat& stat, const Residency& now,
                      const BytesByMemory& largest, Change& change) const {
  const BytesByMemory& old = member.residency.rss;
  Shares& shares = member.shares;
  const uint64_t before = Sum(shares.pss);
  const uint64_t grown = SaturatingSub(now.rss[kPrivate], old[kPrivate]);
  const uint64_t shrunk = SaturatingSub(old[kPrivate], now.rss[kPrivate]);
  shares.pss[kPrivate] = stat.forked != member.stat.forked
                             ? now.rss[kPrivate]
                             : SaturatingSub(shares.pss[kPrivate] + grown, shrunk);
  for (const size_t kind : {kFile, kShared}) {
    // Up to what another process has, new pages are likely to be the same ones.
    shares.pss[kind] = SaturatingSub(shares.pss[kind] + SaturatingSub(now.rss[kind], largest[kind]),
                                     SaturatingSub(old[kind], now.rss[kind]));
    change.doubt += Distance(old[kind], now.rss[kind]);
  }
  for (const size_t kind : {kPrivate, kFile, kShared})
    shares.pss[kind] = std::min(shares.pss[kind], now.rss[kind]);
  shares.uss = std::min(SaturatingSub(shares.uss + Sum(shares.pss), before), Sum(shares.pss));
  if (living_.size() > 1) {
    change.doubt +=
        shrunk + SaturatingSub(SaturatingSub(stat.faults, member.stat.faults) * PageSize(), grown);
  }
  member.stat = stat;
  member.residency = now;
}

void TreeMeter::End(Pid pid) {
  Member& member = ended_.emplace_back(std::move(living_.extract(pid).mapped()));
  member.record.gone = 1;
}

bool TreeMeter::HasNewcomer() const {
  return std::ranges::any_of(living_, [](const auto& entry) { return !entry.second.swept; });
}

bool TreeMeter::WantsSweep(MachineTime now, bool calm) const {
  if (living_.empty()) return false;
  const uint64_t since = now.Since(swept_at_);
  const bool newcomer = HasNewcomer();
  // Processes outside the tree come and go too, and take shares of its libraries.
  const bool stale = since >= std::max(kSecond, now.Since(started_) / 8);
  if (!newcomer && !stale && doubt_ < Sum(Total()) / 100) return false;
  // A sweep holds up the process's mmap and munmap, and a lone one's RSS is nearly as good.
  using recording::Chore;
  const Chore usual = living_.size() == 1 ? Chore::kLoneSweep
                      : calm              ? Chore::kUrgentSweep
                                          : Chore::kSweep;
  return since >= WaitAfter(newcomer ? Chore::kUrgentSweep : usual, sweep_cost_);
}

recording::Work TreeMeter::WorkOfSweep() const {
  // The kernel goes through each page's own record, which costs more than asking if it is there.
  recording::Work work{.calls = kCallsToSweepOne * living_.size()};
  for (const auto& [pid, member] : living_) work.items += Sum(member.residency.rss) / PageSize();
  return work;
}

void TreeMeter::Sweep() {
  const uint64_t began = ThreadTime();
  const MachineTime began_at = MonotonicNow();
  std::map<Pid, Shares> read;
  for (const auto& [pid, member] : living_) {
    if (const auto shares = ReadShares(pid)) read.emplace(pid, *shares);
  }
  // A process that let go of pages meanwhile handed its share to those that were read after it.
  std::map<Pid, Residency> after;
  uint64_t counted_twice = 0;
  const bool has_newcomer = HasNewcomer();
  for (const auto& [pid, shares] : read) {
    const auto stat = ReadStat(pid);
    const auto now = stat && !stat->ending ? ReadResidency(pid) : std::nullopt;
    if (scratch_.Since(pid, began_at).spoils_reading) {
      // It keeps its old shares, which have the pages that it has since shared with a child.
      if (has_newcomer) counted_twice += SaturatingSub(living_[pid].shares.uss, shares.uss);
      continue;
    }
    const uint64_t held = Sum(living_[pid].residency.rss);
    const uint64_t lost = SaturatingSub(held, now ? Sum(now->rss) : 0);
    counted_twice += std::min(lost, SaturatingSub(Sum(shares.pss), shares.uss));
    // One that mapped shared pages took a share from those that were read before it.
    if (now) counted_twice += SaturatingSub(now->rss[kShared], living_[pid].residency.rss[kShared]);
    if (now) after.emplace(pid, *now);
  }
  sweep_cost_ = CostOf(WorkOfSweep());
  governor_.Charge(recording::Job::kSharedPages, WorkOfSweep(), ThreadTime() - began);
  swept_at_ = MonotonicNow();
  if (living_.size() > 1 && counted_twice > Sum(Total()) / 50) return;

  sweeps_ += read.empty() ? 0 : 1;
  doubt_ = 0;
  for (auto& [pid, member] : living_) {
    const bool first = !std::exchange(member.swept, true);
    const auto now = after.find(pid);
    if (now == after.end()) continue;
    const BytesByMemory& rss = now->second.rss;
    member.shares = read[pid];
    doubt_ += Distance(Sum(rss), Sum(member.residency.rss));
    // The mark stays, so that the next poll still sees a high that fell during the sweep.
    member.residency.rss = rss;
    if (first) member.record.base = member.record.most = {};
  }
}

BytesByMemory TreeMeter::Total() const {
  BytesByMemory total{};
  uint64_t most_private = 0;
  for (const auto& [pid, member] : living_) {
    for (const size_t kind : {kPrivate, kFile, kShared}) total[kind] += member.shares.pss[kind];
    most_private = std::max(most_private, member.residency.rss[kPrivate]);
  }
  // Until the next sweep, nobody has the share of a worker that ended.
  total[kPrivate] = std::max(total[kPrivate], most_private);
  return total;
}

void TreeMeter::Record(MachineTime now, uint64_t spike, uint64_t shared_before) {
  if (living_.empty()) return;
  const BytesByMemory total = Total();
  if (spike > Sum(total)) {
    BytesByMemory high = total;
    // The spike counts the shared pages that have gone since.
    high[kShared] += std::min(spike - Sum(total), SaturatingSub(shared_before, total[kShared]));
    high[kPrivate] += spike - Sum(high);
    timeline_.Add({polled_at_ + (now.Since(polled_at_) / 2), high});
  }
  timeline_.Add({now, total});
  if (std::max(spike, Sum(total)) > peak_) peak_time_ = now;
  peak_ = std::max({peak_, spike, Sum(total)});
  for (auto& [pid, member] : living_) {
    recording::MemberRecord& record = member.record;
    const uint64_t rss = Sum(member.residency.rss);
    record.last_seen = now;
    record.forked = member.stat.forked ? 1 : 0;
    record.last = {.rss = std::max(rss, Sum(member.shares.pss)),
                   .uss = member.shares.uss,
                   .pss = Sum(member.shares.pss)};
    if (record.base.rss == 0) record.base = record.last;
    record.most = {std::max({record.most.rss, record.last.rss, member.residency.high_water}),
                   std::max(record.most.uss, record.last.uss),
                   std::max(record.most.pss, record.last.pss)};
    member.series.Add({now, member.shares.pss});
  }
}

}  // namespace whoholds::cli
