// The program's time. It stands still while the tracker does long work, so that examining a copy
// does not make the copy last.
#pragma once

#include <algorithm>

#include "platform/assert.h"
#include "tracker/effort/machine.h"

namespace whoholds::tracker {

class Clock {
 public:
  explicit Clock(Machine& machine) : machine_(machine) {}

  // No two readings are the same, which puts events in order.
  ProgramTime Now() {
    const MachineTime now = IsStopped() ? stopped_at_ : machine_.Now();
    return last_ = std::max(last_ + 1, ProgramTime(now.count() - paused_));
  }
  // These two cost no reading, and are at most as old as the current event.
  ProgramTime Recent() { return last_ = last_ + 1; }
  MachineTime RecentOnMachine() const { return MachineTime(last_.count() + paused_); }

  Nanoseconds paused() const { return paused_; }
  // The program would have spent that much of the pauses asleep anyway.
  void Refund(Nanoseconds time) { paused_ = SaturatingSub(paused_, time); }

  // Stops may nest.
  bool IsStopped() const { return stops_ > 0; }
  MachineTime stopped_at() const { return stopped_at_; }
  void Stop(MachineTime now) {
    if (stops_++ == 0) stopped_at_ = now;
  }
  void Resume(MachineTime now) {
    WHOHOLDS_ASSERT(IsStopped());
    if (--stops_ == 0) paused_ += now.Since(stopped_at_);
  }

 private:
  Machine& machine_;
  ProgramTime last_;
  Nanoseconds paused_ = 0;
  MachineTime stopped_at_;
  int stops_ = 0;
};

}  // namespace whoholds::tracker
