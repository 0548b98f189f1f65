// Keeps the records that say when things happened, in a fixed space however long the run is.
#pragma once

#include "recording/format/history_format.h"
#include "tracker/context.h"

namespace whoholds::tracker {

// The bytes that one copy site held twice, at evenly spaced instants.
class CopyHistory {
 public:
  void Add(Context& context, const recording::CopySiteRecord& site, ProgramTime begin,
           ProgramTime end, uint64_t bytes);

 private:
  recording::CopyHistoryRecord* record_ = nullptr;
};

class CollectionHistory {
 public:
  // The collection that started at `began` has freed a block.
  void Add(Context& context, ProgramTime began, uint64_t bytes);

 private:
  recording::CollectionsRecord* record_ = nullptr;
  ProgramTime last_began_;
};

class HighsHistory {
 public:
  void Add(Context& context, const recording::HighSample& sample);

 private:
  recording::HighsRecord* record_ = nullptr;
};

class LagHistory {
 public:
  // Before each event. The pauses since the last call were those of the last event.
  void Update(Context& context);

 private:
  recording::LagRecord* record_ = nullptr;
  Nanoseconds noted_ = 0;
  Nanoseconds least_step_ = kMillisecond;
};

}  // namespace whoholds::tracker
