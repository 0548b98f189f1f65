#include "tracker/account/share_log.h"

#include "recording/format/series.h"

namespace whoholds::tracker {

uint64_t BytesIn(const Shares& shares, recording::Memory memory) {
  uint64_t sum = 0;
  for (const auto& [key, bytes] : shares) sum += key.memory == memory ? bytes : 0;
  return sum;
}

ShareKey::Name ShareLog::NameOf(std::string_view path) {
  const auto [entry, is_new] =
      names_.try_emplace(std::string(path), ShareKey::Name{static_cast<uint32_t>(paths_.size())});
  if (is_new) paths_.emplace_back(path);
  return entry->second;
}

void ShareLog::WriteLatest(recording::TallyState tally, const Shares& shares, bool covers_all) {
  recording::TalliesRecord& tallies = Tallies();
  tally.serial = tallies.latest.serial + 1;
  recording::SortSample sample{.time = context_.clock.RecentOnMachine()};
  const auto lacking = [&](recording::Memory kind) {
    return covers_all
               ? SaturatingSub(tally.kernel[static_cast<size_t>(kind)], BytesIn(shares, kind))
               : 0;
  };
  sample.bytes[static_cast<size_t>(Sort::kUnknown)] = lacking(recording::Memory::kPrivate);
  sample.bytes[static_cast<size_t>(Sort::kRuntime)] = lacking(recording::Memory::kFile);
  for (const auto& [key, bytes] : shares) {
    RecordOf(key).latest = {tally.serial, bytes};
    sample.bytes[static_cast<size_t>(key.sort)] += bytes;
  }
  tallies.latest = tally;
  recording::AddSample(sample, tallies.samples, tallies.count, tallies.interval);
}

void ShareLog::WritePeak(recording::TallyState tally, const Shares& shares,
                         const Shares& read_by_backward) {
  tally.serial = Tallies().at_peak.serial + 1;
  for (const auto& [key, bytes] : shares) {
    recording::ShareRecord& record = RecordOf(key);
    record.at_peak = {tally.serial, bytes};
    const auto read = read_by_backward.find(key);
    record.read_by_backward = read != read_by_backward.end() ? read->second : 0;
  }
  Tallies().at_peak = tally;
}

void ShareLog::AddReadByBackward(const ShareKey& key, uint64_t bytes) {
  RecordOf(key).read_by_backward += bytes;
}

recording::TalliesRecord& ShareLog::Tallies() {
  if (tallies_ == nullptr)
    tallies_ = context_.writer.Append(recording::TalliesRecord{.interval = 20 * kMillisecond});
  return *tallies_;
}

recording::ShareRecord& ShareLog::RecordOf(const ShareKey& key) {
  recording::ShareRecord*& record = records_[key];
  if (record == nullptr) {
    record = context_.writer.Append(
        recording::ShareRecord{key.sort, key.memory, key.detail, key.is_estimate, key.stack},
        PathOf(key.name));
  }
  return *record;
}

}  // namespace whoholds::tracker
