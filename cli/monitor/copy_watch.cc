#include "cli/monitor/copy_watch.h"

#include <algorithm>

#include "platform/fork_pages.h"
#include "platform/process.h"
#include "recording/reader.h"

namespace whoholds::cli {
namespace {

using platform::kMillisecond;
// The child writes its groups as it starts, which may be just after the first poll at it.
constexpr int kMostTries = 8;
constexpr uint64_t kFewestFaults = 64;

}  // namespace

void CopyWatch::Poll(std::map<Pid, Member>& living,
                     absl::FunctionRef<std::filesystem::path(Pid)> recording_of) {
  std::erase_if(children_, [&](const auto& entry) { return !living.contains(entry.first); });
  for (auto& [pid, member] : living) {
    const auto parent = living.find(member.stat.parent);
    if (!member.stat.forked || parent == living.end() || parent->first != member.record.parent)
      continue;
    Child& child = children_[pid];
    if (child.tries < kMostTries) ReadSamples(recording_of(pid), child);
    const MachineTime now = MonotonicNow();
    const uint64_t faults = member.stat.faults + parent->second.stat.faults;
    const bool unconfirmed =
        !std::ranges::equal(child.last, member.record.copied, std::less_equal());
    const uint64_t wait = std::max(100 * kMillisecond, now.Since(member.record.first_seen) / 16);
    if (child.samples.empty() || now < child.polled_at + wait ||
        (!unconfirmed && faults < child.faults + kFewestFaults)) {
      continue;
    }
    child.polled_at = now;
    recording::Work work;
    for (const auto& samples : child.samples) work.calls += samples.size();
    if (!governor_.Allows(recording::Job::kWorkersPages, work)) continue;
    const uint64_t began = ThreadTime();
    Count(member, child);
    child.faults = faults;
    governor_.Charge(recording::Job::kWorkersPages, work, ThreadTime() - began);
  }
}

void CopyWatch::ReadSamples(const std::filesystem::path& path, Child& child) {
  ++child.tries;
  const absl::StatusOr<recording::Recording> image = recording::ReadRecording(path);
  if (!image.ok() || image->All<recording::ForkRecord>().empty()) return;
  child.tries = kMostTries;
  for (const auto& [record, tail] : image->All<recording::InheritedGroupRecord>()) {
    if (child.samples.size() == recording::kMostGroups) break;
    auto& samples =
        child.samples.emplace_back(std::min<size_t>(record.sample_count, tail.size() / 8));
    tail.copy(reinterpret_cast<char*>(samples.data()), samples.size() * 8);
  }
}

// Only what two polls agree on counts: an interpreter touches everything on its way out.
void CopyWatch::Count(Member& member, Child& child) {
  for (size_t i = 0; i < child.samples.size(); ++i) {
    const auto copied = static_cast<uint16_t>(
        platform::CountCopiedPages(member.record.pid, member.record.parent, child.samples[i]));
    uint16_t& most = member.record.copied[i];
    most = std::max(most, std::min(copied, child.last[i]));
    child.last[i] = copied;
  }
}

}  // namespace whoholds::cli
