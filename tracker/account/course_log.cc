#include "tracker/account/course_log.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tracker/context.h"

namespace whoholds::tracker {
namespace {

constexpr uint64_t kLeastWithCourse = 256 * kKiB;

}  // namespace

[[gnu::hot]] void CourseLog::OnAllocated(uint64_t bytes) {
  if (!stacks_.IsImporting()) now_.allocated += bytes;
}

void CourseLog::OnStack(StackId stack) {
  const StackTable::Traits& traits = stacks_.TraitsOf(stack);
  if (traits.users_line == 0 || traits.IsInImport()) return;
  if (std::exchange(line_, traits.users_line) != traits.users_line) ++now_.turns;
}

// An empty one, or else the one whose neighbours are the closest in time, work and memory.
size_t CourseLog::ChooseSlot() const {
  const auto& points = record_->points;
  std::array<size_t, kSlots> order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t slot) { return points[slot].time; });
  if (!points[order[0]].time.IsSet()) return order[0];
  const auto part = [](uint64_t a, uint64_t b, uint64_t whole) {
    return std::abs(static_cast<double>(a) - static_cast<double>(b)) /
           static_cast<double>(whole + 1);
  };
  const uint64_t most = std::ranges::max(totals_);
  const auto gap = [&](size_t i) {
    const size_t before = order[i - 1];
    const size_t after = order[i + 1];
    return part(points[before].time.count(), points[after].time.count(),
                now_.time.Since(context_.opened)) +
           part(points[before].allocated, points[after].allocated, now_.allocated) +
           part(totals_[before], totals_[order[i]], most) +
           part(totals_[order[i]], totals_[after], most);
  };
  size_t best = 1;
  for (size_t i = 2; i + 1 < kSlots; ++i) best = gap(i) < gap(best) ? i : best;
  return order[best];
}

void CourseLog::Add(const Shares& shares) {
  if (record_ == nullptr) record_ = context_.writer.Append(recording::CourseRecord{.gpu = gpu_});
  now_.time = context_.clock.Recent();
  now_.processor_time = context_.machine.ProcessorTime();
  const size_t slot = ChooseSlot();
  // The slot is empty meanwhile, in case of a kill.
  record_->points[slot] = {};
  totals_[slot] = 0;
  for (const auto& [key, record] : shares_) record->kibibytes[slot] = 0;
  for (const auto& [share, bytes] : shares) {
    ShareKey key = share;
    if (key.sort == Sort::kFreed) key.stack = {};
    if (key.sort > Sort::kPool || key.detail == Detail::kInherited ||
        stacks_.TraitsOf(key.stack).IsInImport())
      continue;
    auto found = shares_.find(key);
    if (found == shares_.end()) {
      if (bytes < kLeastWithCourse) continue;
      const recording::ShareCourseRecord first{key.sort, key.memory, key.detail, gpu_, key.stack};
      const std::string_view path =
          names_ != nullptr ? names_->PathOf(key.name) : std::string_view();
      found = shares_.emplace(key, context_.writer.Append(first, path)).first;
    }
    found->second->kibibytes[slot] +=
        static_cast<uint32_t>(std::min<uint64_t>(bytes / kKiB, UINT32_MAX));
    totals_[slot] += bytes;
  }
  context_.work.items += shares_.size();
  record_->points[slot] = now_;
}

}  // namespace whoholds::tracker
