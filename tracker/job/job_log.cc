#include "tracker/job/job_log.h"

#include <algorithm>
#include <string>
#include <vector>

#include "platform/kernel_files.h"

namespace whoholds::tracker {

void JobLog::OnMapped(const Block& mapping, int descriptor) {
  if (mapping.memory == Memory::kShared) segments_.OnMapped(mapping, descriptor);
}

void JobLog::OnRemoved(const Block& block) {
  fingerprints_.OnRemoved(block);
  segments_.OnRemoved(block);
}

void JobLog::Poll(bool is_importing) {
  const ProgramTime now = context_.clock.Recent();
  const Nanoseconds age = now.Since(context_.opened);
  if (now >= next_rank_reading_) {
    next_rank_reading_ = now + std::max(kLasting, age / 4);
    ReadRank();
  }
  if (now < next_poll_) return fingerprints_.HashNewLoads();
  next_poll_ = now + std::clamp(age / 16, kLasting, 5 * kSecond);
  fingerprints_.HashAll(Job::kRepeatedFingerprints);
  if (!is_importing) groups_.CheckGrowth();
}

void JobLog::OnSleep() {
  fingerprints_.HashAll(Job::kFingerprintsAtSleep);
  groups_.CountOwnCopies(Job::kCopiedPages);
  groups_.OnOtherWork();
  ReadRankSoonIfUnknown();
}

void JobLog::OnEnd() {
  fingerprints_.HashAll(std::nullopt);
  ReadRankSoonIfUnknown();
}

// A program that sets its own rank does so as it starts.
void JobLog::ReadRankSoonIfUnknown() {
  if (rank_ == nullptr && context_.clock.Recent() < context_.opened + (10 * kSecond))
    next_rank_reading_ = {};
}

void JobLog::ReadRank() {
  const std::vector<std::string> variables = platform::ReadVariables();
  const recording::Rank found = recording::FindRank([&](std::string_view name) {
    for (const std::string_view variable : variables) {
      if (variable.starts_with(name) && variable.substr(name.size()).starts_with('='))
        return variable.substr(name.size() + 1);
    }
    return std::string_view();
  });
  if (found.source == 0) return;
  FingerprintLog::ExpectOtherProcesses();
  if (rank_ == nullptr) rank_ = context_.writer.Append(recording::RankRecord{});
  rank_->rank = found;
}

}  // namespace whoholds::tracker
