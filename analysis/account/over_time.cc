#include "analysis/account/over_time.h"

#include <algorithm>
#include <numeric>

#include "analysis/account/draft.h"

namespace whoholds::analysis {
namespace {

using recording::BytesBySort;

constexpr auto kRuntimeSort = static_cast<size_t>(Sort::kRuntime);
constexpr auto kUnknownSort = static_cast<size_t>(Sort::kUnknown);

uint64_t SumOf(const BytesBySort& bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), uint64_t{0});
}

}  // namespace

SortHistory::SortHistory(const Run& run, const RunClock& clock) {
  for (const Recording* image : run.images()) {
    Life& life = lives_.emplace_back();
    life.begin = clock.SecondsOf(*image, image->header.started);
    life.end = std::max(clock.EndOf(*image), clock.SecondsOf(*image, TimeOfPeak(*image)));
    for (const recording::SortSample& sample : SortsOverTime(*image))
      life.points.push_back({clock.SecondsOf(*image, sample.time), sample});
  }
}

std::vector<size_t> SortHistory::LivingAt(double seconds) const {
  std::vector<size_t> living;
  for (size_t i = 0; i < lives_.size(); ++i) {
    if (lives_.size() == 1 || (lives_[i].begin <= seconds && seconds <= lives_[i].end))
      living.push_back(i);
  }
  return living;
}

// The time is that of a peak, so of the tallies before and after it, the larger is the likelier.
std::optional<BytesBySort> SortHistory::OtherThanPeak(size_t process, double seconds,
                                                      double own_peak) const {
  const std::vector<Point>& points = lives_[process].points;
  if (points.empty()) return std::nullopt;
  const auto after = std::ranges::upper_bound(points, seconds, {}, &Point::seconds);
  const auto first = after == points.begin() ? after : after - 1;
  const auto last = after == points.end() ? first : after;
  if (std::min(first->seconds, seconds) <= own_peak && own_peak <= std::max(last->seconds, seconds))
    return std::nullopt;
  return (first->sample.Total() >= last->sample.Total() ? first : last)->sample.bytes;
}

BytesBySort SortHistory::Between(const Life& life, double seconds) {
  if (life.points.empty()) return {};
  const auto after = std::ranges::upper_bound(life.points, seconds, {}, &Point::seconds);
  if (after == life.points.begin()) return after->sample.bytes;
  const Point& before = *(after - 1);
  if (after == life.points.end()) return before.sample.bytes;
  const double way = (seconds - before.seconds) / (after->seconds - before.seconds);
  BytesBySort bytes{};
  for (size_t sort = 0; sort < bytes.size(); ++sort) {
    // Memory fills gradually, but goes at once, and often just before a tally.
    const uint64_t was = before.sample.bytes[sort];
    bytes[sort] = was + static_cast<uint64_t>(way * static_cast<double>(SaturatingSub(
                                                        after->sample.bytes[sort], was)));
  }
  return bytes;
}

void SortHistory::AddToTimeline(Report& report) const {
  BytesBySort at_peak{};
  for (const AccountRow& row : report.account) at_peak[static_cast<size_t>(row.what)] += row.bytes;
  for (Sample& sample : report.timeline) {
    const uint64_t total = sample.bytes.HostTotal();
    if (sample.seconds == report.peak_seconds && total == SumOf(at_peak)) {
      sample.by_sort = at_peak;
      continue;
    }
    BytesBySort bytes{};
    for (const size_t process : LivingAt(sample.seconds)) {
      const BytesBySort own = Between(lives_[process], sample.seconds);
      for (size_t sort = 0; sort < bytes.size(); ++sort) {
        // Processes share their files' pages.
        const bool is_mapped = sort == kRuntimeSort || sort == static_cast<size_t>(Sort::kFile);
        bytes[sort] = is_mapped ? std::max(bytes[sort], own[sort]) : bytes[sort] + own[sort];
      }
    }
    // Between two tallies, the kernel's figure is exact and the proportions are not.
    const uint64_t tallied = SumOf(bytes);
    const uint64_t covered = std::min(total, tallied + (tallied / 2));
    for (uint64_t& part : bytes) part = Scaled(part, covered, tallied);
    if (tallied == 0) bytes[kRuntimeSort] = sample.bytes.file;
    bytes[kUnknownSort] += SaturatingSub(total, SumOf(bytes));
    sample.by_sort = bytes;
  }
}

}  // namespace whoholds::analysis
