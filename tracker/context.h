// What every part of the tracker shares.
#pragma once

#include "platform/memory.h"
#include "recording/options/options.h"
#include "recording/writer.h"
#include "tracker/effort/clock.h"

namespace whoholds::tracker {

class DeviceReader;

struct Context {
  recording::Options options;
  recording::Writer writer;
  Clock clock;
  bool can_compare = true;  // False under --verify off, or if the system forbids safe reads.
  int scopes_counting_brief_copies = 0;  // While there is one, every copy has lasted.
  int whole_heap_requests = 0;           // While there is one, snapshots leave nothing out.
  DeviceReader* device_reader = nullptr;

  void NoteOwnMemory() {
    writer.header().shim_bytes =
        std::max(writer.header().shim_bytes, platform::ShimResidentBytes());
  }
};

}  // namespace whoholds::tracker
