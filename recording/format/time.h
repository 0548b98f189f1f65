// The two clocks of a recording. Their times have different types, so they cannot be compared.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>

#include "platform/process.h"
#include "platform/range.h"

namespace whoholds::recording {

using platform::Nanoseconds;

// Records keep what lived at least this long apart from what was brief, so the value is part of the
// format.
inline constexpr Nanoseconds kLasting = 100 * platform::kMillisecond;

// A point on one clock. In a record, zero means "never".
template <typename Clock>
class Instant {
 public:
  constexpr Instant() = default;
  constexpr explicit Instant(Nanoseconds count) : count_(count) {}

  static constexpr Instant Max() { return Instant(UINT64_MAX); }

  constexpr Nanoseconds count() const { return count_; }
  constexpr bool IsSet() const { return count_ != 0; }
  // Zero if `earlier` is in fact later.
  constexpr Nanoseconds Since(Instant earlier) const {
    return SaturatingSub(count_, earlier.count_);
  }

  friend constexpr Instant operator+(Instant time, Nanoseconds more) {
    return Instant(time.count_ + more);
  }
  friend constexpr Instant operator-(Instant time, Nanoseconds less) {
    return Instant(SaturatingSub(time.count_, less));
  }
  friend constexpr auto operator<=>(Instant, Instant) = default;

 private:
  Nanoseconds count_ = 0;
};

// From `begin` up to `end`, on one clock.
template <typename Time>
struct Period {
  Time begin{};
  Time end{};

  constexpr Nanoseconds length() const { return end.Since(begin); }
  constexpr bool Contains(Time time) const { return begin <= time && time < end; }
  // The part that lies inside `other`.
  constexpr Period Clip(Period other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

// The machine's monotonic clock, which all its processes share.
using MachineTime = Instant<struct MachineClock>;

// The same clock, less the time for which the tracker has paused this process. It says how long the
// program itself held something, and means nothing in another process.
using ProgramTime = Instant<struct ProgramClock>;

}  // namespace whoholds::recording
