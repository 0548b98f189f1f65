// Samples of resident bytes that thin out as a run grows.
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "recording/format/format.h"

namespace whoholds::recording {

// Each stretch of `interval` keeps the sample that `Replaces` the others. When `samples` is full,
// stretches double.
template <typename Sample = TimelineSample>
void AddSample(const Sample& sample, std::type_identity_t<std::span<Sample>> samples,
               uint64_t& count, uint64_t& interval) {
  const auto fold = [&](const Sample& next, uint64_t kept) {
    if (kept == 0 || next.time.count() / interval != samples[kept - 1].time.count() / interval) {
      samples[kept] = next;
      return kept + 1;
    }
    if (next.Replaces(samples[kept - 1])) samples[kept - 1] = next;
    return kept;
  };
  while (count == samples.size()) {
    interval *= 2;
    uint64_t kept = 0;
    for (const Sample& each : samples) kept = fold(Sample(each), kept);
    count = kept;
  }
  count = fold(sample, count);
}

}  // namespace whoholds::recording
