#include "analysis/run/run_clock.h"

#include "analysis/words.h"

namespace whoholds::analysis {

RunClock::RunClock(const Run& run) : trees_(run), clocks_(trees_) {}

double RunClock::SecondsOf(const Recording& image, ProgramTime time) const {
  return SecondsOf(image, image.OnMachineClock(time));
}

double RunClock::SecondsOf(const Recording& image, MachineTime time) const {
  return Seconds(clocks_.Aligned(trees_.TreeOf(image), time).count());
}

}  // namespace whoholds::analysis
