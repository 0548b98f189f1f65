// The program's time, and how much of it the tracker may take.
#pragma once

#include "platform/process.h"

namespace whoholds::tracker {

using platform::kMillisecond;
using platform::kSecond;
using platform::Nanoseconds;

// An overlap of this length is a fault even away from the peak.
inline constexpr Nanoseconds kLasting = 100 * kMillisecond;

// Stands still while the tracker does long work, so that looking does not make a copy last.
// No two readings are the same, which puts events in order.
class Clock {
 public:
  Nanoseconds Now() {
    return last_ = std::max(last_ + 1, (depth_ > 0 ? stopped_at_ : platform::Now()) - paused_);
  }

  // Just after the last reading, which is at most as old as the current event.
  Nanoseconds Recent() { return ++last_; }

  Nanoseconds paused() const { return paused_; }
  // The program would have spent that much of the pauses asleep anyway.
  void Refund(Nanoseconds time) { paused_ -= std::min(time, paused_); }

  void Stop() {
    if (depth_++ == 0) stopped_at_ = platform::Now();
  }
  void Resume() {
    if (--depth_ == 0) paused_ += platform::Now() - stopped_at_;
  }

 private:
  Nanoseconds last_ = 0;
  Nanoseconds paused_ = 0;
  Nanoseconds stopped_at_ = 0;
  int depth_ = 0;
};

// A fixed allowance, so that short runs are served, plus a share of the run. Work that has begun
// may overdraw it.
class Budget {
 public:
  Budget(Nanoseconds allowance, double share) : allowance_(allowance), share_(share) {}

  bool Available() const {
    return spent_ < allowance_ + static_cast<Nanoseconds>(
                                     share_ * static_cast<double>(platform::Now() - started_));
  }
  void Spend(Nanoseconds time) { spent_ += time; }

 private:
  Nanoseconds allowance_;
  double share_;
  Nanoseconds started_ = platform::Now();
  Nanoseconds spent_ = 0;
};

// Long work, for the length of a scope.
class Pause {
 public:
  explicit Pause(Clock& clock, Budget* budget = nullptr) : clock_(clock), budget_(budget) {
    clock_.Stop();
  }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() {
    if (budget_ != nullptr) budget_->Spend(platform::Now() - began_);
    clock_.Resume();
  }

 private:
  Clock& clock_;
  Budget* budget_;
  Nanoseconds began_ = platform::Now();
};

}  // namespace whoholds::tracker
