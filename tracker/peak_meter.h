// Finds the moment at which most was resident, and what it consisted of.
//
// Resident memory falls only when something is released, so that is when to measure.
#pragma once

#include <optional>

#include "tracker/block_table.h"
#include "tracker/file_table.h"

namespace whoholds::tracker {

class PeakMeter {
 public:
  PeakMeter(Context& context, BlockTable& blocks, FileTable& files)
      : context_(context), blocks_(blocks), files_(files) {}

  // Whether to measure before releasing this many bytes.
  bool DueBeforeRelease(uint64_t bytes);
  // Whether the timeline wants another sample.
  bool DueByTime();

  struct Reading {
    uint64_t resident = 0;
    bool is_peak = false;
  };
  std::optional<Reading> Measure();

  void LeaveRecording() {
    timeline_ = nullptr;
    hint_ = attributed_at_ = 0;
  }

 private:
  void Attribute(uint64_t resident);
  void AddToTimeline(const recording::TimelineSample& sample);

  Context& context_;
  BlockTable& blocks_;
  FileTable& files_;
  recording::TimelineRecord* timeline_ = nullptr;
  uint64_t hint_ = 0;
  uint64_t attributed_at_ = 0;  // The resident bytes then.
  Nanoseconds measured_at_ = 0;
  Budget sample_budget_{5 * kMillisecond, 0.003};
  Budget attribution_budget_{20 * kMillisecond, 0.003};
};

}  // namespace whoholds::tracker
