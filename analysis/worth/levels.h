// One kind of memory over a run, and what would be left of it without some of its bytes.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "analysis/run/trees.h"

namespace whoholds::analysis {

class Levels {
 public:
  // Bytes to take off, for each reading.
  using Relief = std::vector<uint64_t>;

  struct Top {
    uint64_t fall = 0;             // From the peak as it was.
    std::optional<StackRef> line;  // Of the last allocation before it, if that is known.
  };

  static Levels OfHost(Run& run, const Trees& trees);
  // Each process is taken to have a GPU of that name to itself. The readings are of the bytes in
  // use, since torch's cache grows only when those need it to.
  static Levels OfDevice(const Run& run, const std::string& name);

  uint64_t peak() const { return peak_; }
  // The peak without libraries' code and imports.
  uint64_t own_peak() const { return own_peak_; }

  Relief None() const { return Relief(readings_.size()); }
  Relief ReliefOf(std::span<const HeldSpan> spans) const;
  Top TopWithout(const Relief& relief) const;

 private:
  struct Level {
    size_t group = 0;  // Each host or GPU has a peak of its own, and the run's is their sum.
    const Recording* image = nullptr;  // Null if it was read from outside, of all the processes.
    Lifespan time;
    uint64_t bytes = 0;
    uint64_t live = 0;  // Zero if it is not known.
    recording::StackId stack{};
  };

  void AddOwnReadings(const Trees& trees, const Recording& image);
  void AddHighs(const Recording& image, const recording::HighsRecord& record);
  void AddReadingsOfGpu(const Recording& image, const recording::DeviceRecord& device);
  void AddPolls(const Trees& trees, const Tree& tree);
  uint64_t HeldAt(const Level& level, std::span<const HeldSpan> spans) const;

  std::vector<Level> readings_;  // Those of one process lie together, oldest first.
  std::map<const Recording*, std::pair<size_t, MachineTime>> groups_and_ends_;
  bool keeps_all_ = false;  // An older recording's readings of a GPU include torch's cache.
  size_t groups_ = 0;
  uint64_t peak_ = 0;
  uint64_t own_peak_ = 0;
};

}  // namespace whoholds::analysis
