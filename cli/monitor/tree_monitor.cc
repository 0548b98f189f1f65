#include "cli/monitor/tree_monitor.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/descendants.h"
#include "cli/files.h"
#include "cli/monitor/repeat_pruner.h"
#include "platform/process.h"
#include "recording/framing.h"
#include "recording/options/options.h"
#include "recording/secrets/secrets.h"

namespace whoholds::cli {
namespace {

using recording::BytesOf;
using recording::Chore;

using platform::kMillisecond;
using platform::kSecond;
// A run that ends sooner keeps every recording.
constexpr uint64_t kShortRun = 30 * kSecond;
constexpr size_t kMostEnded = 1024;
constexpr int kKillSignal = 9;
// Helpers such as multiprocessing's resource tracker end once they notice that the program has.
// torch's manager of shared memory takes two seconds over it.
constexpr uint64_t kWaitForGate = 3 * kSecond;
constexpr uint64_t kWaitForBusy = kSecond;
// A process that grows by this much is at work, and not about to end.
constexpr uint64_t kGrowthOfJob = 16 * kMiB;

void AppendMember(const Member& member, recording::RecordingBytes& out) {
  const auto samples = member.series.samples();
  recording::MemberRecord record = member.record;
  record.sample_count = samples.size();
  const std::string& name = member.stat.name;
  const bool is_shown =
      record.sighting.has_chosen_name == 0 || recording::IsHarmlessThreadName(name);
  out.Append(record,
             std::string(BytesOf(samples.data(), samples.size())) + (is_shown ? name : "***"));
}

}  // namespace

TreeMonitor::TreeMonitor(std::filesystem::path folder, Pid program, recording::PauseBudget budget)
    : folder_(std::move(folder)),
      host_(HostName()),
      program_(program),
      governor_(
          budget, recording::Side::kLauncher,
          [this](const recording::EffortRecord& record) { return &effort_.emplace_back(record); }),
      kills_seen_(CountOomKills()) {
  const std::chrono::nanoseconds wall = std::chrono::system_clock::now().time_since_epoch();
  tree_.started = MonotonicNow();
  tree_.wall_offset = wall.count() - tree_.started.count();
}

std::chrono::nanoseconds TreeMonitor::Poll() {
  const bool first = !tree_.last_poll.IsSet();
  governor_.SetRunTime(tree_.last_poll.Since(tree_.started));
  PollMembers();
  copies_.Poll(meter_.living(), [&](Pid pid) { return RecordingOf(pid); });
  const MachineTime now = tree_.last_poll = MonotonicNow();
  Bury(true);
  const uint64_t peak = meter_.peak();
  if (now >= next_limit_reading_ || peak > peak_at_limit_reading_ + (least_room_ / 4)) ReadLimit();
  const uint64_t age = now.Since(tree_.started);
  if (age >= kShortRun && now >= next_pruning_) Prune();
  const uint64_t wait = peak > saved_peak_ + (saved_peak_ / 50)
                            ? 100 * kMillisecond
                            : std::clamp(age / 10, 250 * kMillisecond, 5 * kSecond);
  if (now >= saved_at_ + std::max(wait, WaitAfter(Chore::kSaving, save_cost_))) Save();
  const uint64_t usual = std::clamp(age / 200, 25 * kMillisecond, 100 * kMillisecond);
  // The first poll reads about every process on the machine.
  return std::chrono::nanoseconds(
      first ? usual : std::max(usual, WaitAfter(Chore::kPoll, meter_.poll_cost())));
}

void TreeMonitor::PollMembers() {
  meter_.Poll([&](Pid pid) { return unwatched_.IsOrphan(pid); });
  unwatched_.Poll(meter_.living());
}

void TreeMonitor::AwaitRemaining(bool has_gate) {
  const MachineTime began = MonotonicNow();
  std::map<Pid, uint64_t> first_sizes;
  // One calm poll is not enough: a process that forks and ends during it hides its child.
  for (int calm_polls = 0; calm_polls < 2; PollMembers()) {
    bool is_awaited = false;
    for (const auto& [pid, member] : meter_.living()) {
      const uint64_t size = member.residency.rss[0];
      if (size > first_sizes.emplace(pid, size).first->second + kGrowthOfJob) return;
      is_awaited |= has_gate || IsBusy(pid);
    }
    if (MonotonicNow().Since(began) > (has_gate ? kWaitForGate : kWaitForBusy)) return;
    calm_polls = is_awaited ? 0 : calm_polls + 1;
    if (!meter_.living().empty()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void TreeMonitor::Finish(const analysis::Exit& exit, bool has_gate) {
  meter_.LoseRoot();
  Bury(exit.signal == kKillSignal);
  // So that its workers count as ended, if they are.
  PollMembers();
  if (exit.code == 0) AwaitRemaining(has_gate);
  tree_.largest_process = LargestEndedDescendant();
  // A launcher ends the other ranks with SIGTERM when the kernel has killed one.
  Bury(!exit.signal || exit.signal == kKillSignal);
  tree_.last_poll = MonotonicNow();
  if (pruning_) Prune();
  tree_.finished = 1;
  Save();
}

std::filesystem::path TreeMonitor::RecordingOf(Pid pid) const {
  return folder_ / absl::StrCat(host_, "-", pid, "-0", std::string(recording::kRecordingSuffix));
}

void TreeMonitor::Prune() {
  const uint64_t began = ThreadTime();
  Save();  // Analysis needs what is known of the workers from outside.
  std::deque<Member>& ended = meter_.ended();
  const std::vector<int64_t> pruned = PruneRepeats(folder_, host_, [&](int64_t pid) {
    return pid == program_ || ReadStat(pid) || std::ranges::any_of(ended, [&](const Member& each) {
             // The account needs those of the peak. One that went just before the program may be
             // why it did.
             const bool is_of_peak = each.record.first_seen <= meter_.peak_time() &&
                                     meter_.peak_time() <= each.record.last_seen;
             return each.record.pid == pid &&
                    (is_of_peak || each.record.oom_killed != 0 || unwatched_.IsOnlyTrace(each) ||
                     each.record.last_seen + kSecond >= tree_.last_poll);
           });
  });
  std::erase_if(
      ended, [&](const Member& each) { return std::ranges::count(pruned, each.record.pid) > 0; });
  buried_ = ended.size();
  tree_.folded += pruned.size();
  unwatched_.Thin(meter_);
  pruning_ = true;
  next_pruning_ =
      tree_.last_poll + std::max(5 * kSecond, WaitAfter(Chore::kPruning, ThreadTime() - began));
}

void TreeMonitor::ReadLimit() {
  if (tree_.last_poll >= next_limit_reading_) {
    next_limit_reading_ = tree_.last_poll + kSecond;
    // A kill after which no member went for a second was somebody else's.
    kills_seen_ = std::max(kills_seen_, std::exchange(kills_a_while_ago_, CountOomKills()));
  }
  peak_at_limit_reading_ = meter_.peak();
  const platform::MemoryLimit limit = TightestLimit();
  if (limit.limit == 0 || limit.Room() >= least_room_) return;
  least_room_ = limit.Room();
  tree_.limit = limit.limit;
  tree_.most_used = limit.used;
  tree_.limit_is_cgroup = limit.is_cgroup ? 1 : 0;
}

void TreeMonitor::Bury(bool may_be_killed) {
  std::deque<Member>& ended = meter_.ended();
  if (buried_ == ended.size()) return;
  std::vector<recording::MemberRecord*> fresh;
  for (; buried_ < ended.size(); ++buried_) fresh.push_back(&ended[buried_].record);
  if (may_be_killed) {
    // The kernel does not say whom it killed, but it picks the largest. How the program itself
    // ended is for Finish to see.
    std::ranges::sort(fresh, std::greater(), [](const auto* record) { return record->last.rss; });
    const uint64_t kills = CountOomKills();
    const uint64_t new_kills = SaturatingSub(kills, std::exchange(kills_seen_, kills));
    for (size_t i = 0; i < std::min(new_kills, fresh.size()); ++i) fresh[i]->oom_killed = 1;
    tree_.oom_kills += new_kills;
  }
  // The first workers and the latest stand for those in between.
  while (ended.size() > kMostEnded) {
    const auto middle = ended.begin() + (kMostEnded / 2);
    const auto spare = std::find_if(
        middle, ended.end(), [&](const Member& each) { return !unwatched_.IsOnlyTrace(each); });
    const auto size = [](const Member& each) { return each.record.sighting.high_water; };
    ended.erase(spare != ended.end() ? spare : std::ranges::min_element(middle, spare, {}, size));
  }
  buried_ = ended.size();
}

void TreeMonitor::Save() {
  const uint64_t began = ThreadTime();
  recording::RecordingBytes bytes;
  bytes.Append(recording::ProcessRecord{}, host_);
  tree_.sweeps = meter_.sweeps();
  const auto samples = meter_.timeline().samples();
  bytes.Append(tree_, BytesOf(samples.data(), samples.size()));
  for (const Member& member : meter_.ended()) AppendMember(member, bytes);
  for (const auto& [pid, member] : meter_.living()) AppendMember(member, bytes);
  for (const recording::EffortRecord& record : effort_) bytes.Append(record);
  // If this fails, the report's coverage says what it had to do without.
  const std::string name = absl::StrCat(host_, "-", program_, std::string(recording::kTreeSuffix));
  ReplaceFile(folder_ / name, std::move(bytes).Finish({})).IgnoreError();
  saved_at_ = tree_.last_poll;
  saved_peak_ = meter_.peak();
  save_cost_ = ThreadTime() - began;
}

}  // namespace whoholds::cli
