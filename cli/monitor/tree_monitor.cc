#include "cli/monitor/tree_monitor.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/files.h"
#include "platform/process.h"
#include "recording/options/options.h"
#include "recording/writer.h"

namespace whoholds::cli {
namespace {

using recording::BytesOf;

using platform::kMillisecond;
using platform::kSecond;
// A run that ends sooner keeps every recording.
constexpr uint64_t kShortRun = 30 * kSecond;
constexpr size_t kMostEnded = 1024;
constexpr int kKillSignal = 9;

template <typename Record>
void Append(const Record& record, std::string_view tail, std::string& out) {
  recording::RecordHead head{.type = Record::kType,
                             .fixed_size = sizeof record,
                             .tail_size = static_cast<uint32_t>(tail.size())};
  head.check = head.ExpectedCheck();
  out.append(BytesOf(&head, 1)).append(BytesOf(&record, 1)).append(tail);
  out.resize(RoundUp(out.size(), 8));
}

void AppendMember(const Member& member, std::string& out) {
  const auto samples = member.series.samples();
  recording::MemberRecord record = member.record;
  record.sample_count = samples.size();
  Append(record, std::string(BytesOf(samples.data(), samples.size())) + member.stat.name, out);
}

}  // namespace

TreeMonitor::TreeMonitor(std::filesystem::path folder, Pid program)
    : folder_(std::move(folder)),
      host_(HostName()),
      program_(program),
      meter_(program),
      kills_seen_(CountOomKills()) {
  const std::chrono::nanoseconds wall = std::chrono::system_clock::now().time_since_epoch();
  tree_.started = MonotonicNow();
  tree_.wall_offset = wall.count() - tree_.started;
}

std::chrono::nanoseconds TreeMonitor::Look() {
  const bool first = tree_.last_look == 0;
  // A daemon's parent is gone before any look, but it leaves a recording like the others.
  meter_.Look([&](Pid pid) {
    std::error_code ignored;
    return !first && std::filesystem::exists(RecordingOf(pid), ignored);
  });
  copies_.Look(meter_.living(), [&](Pid pid) { return RecordingOf(pid); });
  const uint64_t now = tree_.last_look = MonotonicNow();
  Bury(true);
  const uint64_t peak = meter_.peak();
  if (now >= next_limit_look_ || peak > peak_at_limit_look_ + (least_room_ / 4)) LookAtLimit();
  const uint64_t age = now - tree_.started;
  if (age >= kShortRun && now >= next_pruning_) Prune();
  const uint64_t wait = peak > saved_peak_ + (saved_peak_ / 50)
                            ? 100 * kMillisecond
                            : std::clamp(age / 10, 250 * kMillisecond, 5 * kSecond);
  if (now >= saved_at_ + std::max(wait, 500 * save_cost_)) Save();
  const uint64_t usual = std::clamp(age / 200, 25 * kMillisecond, 100 * kMillisecond);
  // The first look reads about every process on the machine.
  return std::chrono::nanoseconds(first ? usual : std::max(usual, 100 * meter_.look_cost()));
}

void TreeMonitor::Finish(const analysis::Exit& exit) {
  meter_.LoseRoot();
  Bury(exit.signal == kKillSignal);
  // So that its workers count as ended, if they are.
  if (!meter_.living().empty()) meter_.Look([](Pid) { return false; });
  // A launcher ends the other ranks with SIGTERM when the kernel has killed one.
  Bury(!exit.signal || exit.signal == kKillSignal);
  tree_.last_look = MonotonicNow();
  if (pruning_) Prune();
  tree_.finished = 1;
  Save();
}

std::filesystem::path TreeMonitor::RecordingOf(Pid pid) const {
  return folder_ / absl::StrCat(host_, "-", pid, "-0", std::string(recording::kRecordingSuffix));
}

void TreeMonitor::Prune() {
  const uint64_t began = ThreadTime();
  std::deque<Member>& ended = meter_.ended();
  const std::vector<int64_t> pruned = pruner_.Prune([&](int64_t pid) {
    return pid == program_ || ReadStat(pid) || std::ranges::any_of(ended, [&](const Member& each) {
             // One that went just before the program may be why it did.
             return each.record.pid == pid && (each.record.oom_killed != 0 ||
                                               each.record.last_seen + kSecond >= tree_.last_look);
           });
  });
  std::erase_if(
      ended, [&](const Member& each) { return std::ranges::count(pruned, each.record.pid) > 0; });
  buried_ = ended.size();
  tree_.folded += pruned.size();
  pruning_ = true;
  next_pruning_ = tree_.last_look + std::max(5 * kSecond, 200 * (ThreadTime() - began));
}

void TreeMonitor::LookAtLimit() {
  if (tree_.last_look >= next_limit_look_) {
    next_limit_look_ = tree_.last_look + kSecond;
    // A kill after which no member went for a second was somebody else's.
    kills_seen_ = std::max(kills_seen_, std::exchange(kills_a_while_ago_, CountOomKills()));
  }
  peak_at_limit_look_ = meter_.peak();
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
  while (ended.size() > kMostEnded) ended.erase(ended.begin() + (kMostEnded / 2));
  buried_ = ended.size();
}

void TreeMonitor::Save() {
  const uint64_t began = ThreadTime();
  recording::Header header;
  std::string bytes(sizeof header, '\0');
  Append(recording::ProcessRecord{}, host_, bytes);
  tree_.sweeps = meter_.sweeps();
  const auto samples = meter_.timeline().samples();
  Append(tree_, BytesOf(samples.data(), samples.size()), bytes);
  for (const Member& member : meter_.ended()) AppendMember(member, bytes);
  for (const auto& [pid, member] : meter_.living()) AppendMember(member, bytes);
  header.committed = bytes.size();
  bytes.replace(0, sizeof header, BytesOf(&header, 1));
  // If this fails, the report's coverage says what it had to do without.
  const std::string name = absl::StrCat(host_, "-", program_, std::string(recording::kTreeSuffix));
  ReplaceFile(folder_ / name, bytes).IgnoreError();
  saved_at_ = tree_.last_look;
  saved_peak_ = meter_.peak();
  save_cost_ = ThreadTime() - began;
}

}  // namespace whoholds::cli
