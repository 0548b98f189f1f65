// What every part of the tracker shares.
#pragma once

#include "platform/memory.h"
#include "recording/options.h"
#include "recording/writer.h"
#include "tracker/clock.h"

namespace whoholds::tracker {

struct Context {
  recording::Options options;
  recording::Writer writer;
  Clock clock;
  bool can_compare = true;  // False under --verify off, or if the system forbids safe reads.

  void NoteOwnMemory() {
    writer.header().shim_bytes =
        std::max(writer.header().shim_bytes, platform::ShimResidentBytes());
  }
};

}  // namespace whoholds::tracker
