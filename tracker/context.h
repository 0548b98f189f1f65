// What every part of the tracker shares.
#pragma once

#include "recording/options.h"
#include "recording/writer.h"
#include "tracker/clock.h"

namespace whoholds::tracker {

struct Context {
  recording::Options options;
  recording::Writer writer;
  Clock clock;
  bool can_compare = true;  // False under --verify off, or if the system forbids safe reads.
};

}  // namespace whoholds::tracker
