// Samples of resident bytes that thin out as a run grows, and never lose the highest.
#pragma once

#include <cstdint>
#include <span>

#include "recording/format/format.h"

namespace whoholds::recording {

// Each stretch of `interval` keeps its highest sample. When `samples` is full, stretches double.
inline void AddSample(const TimelineSample& sample, std::span<TimelineSample> samples,
                      uint64_t& count, uint64_t& interval) {
  const auto fold = [&](const TimelineSample& next, uint64_t kept) {
    if (kept == 0 || next.time.count() / interval != samples[kept - 1].time.count() / interval) {
      samples[kept] = next;
      return kept + 1;
    }
    if (Sum(next.kernel) >= Sum(samples[kept - 1].kernel)) samples[kept - 1] = next;
    return kept;
  };
  while (count == samples.size()) {
    interval *= 2;
    uint64_t kept = 0;
    for (const TimelineSample each : samples) kept = fold(each, kept);
    count = kept;
  }
  count = fold(sample, count);
}

}  // namespace whoholds::recording
