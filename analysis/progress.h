// How far analysis has come, for another thread to show.
#pragma once

#include <atomic>
#include <cstdint>

namespace whoholds::analysis {

struct Progress {
  enum class Stage : uint8_t { kReading, kAnalysing, kDone };

  std::atomic<Stage> stage{Stage::kReading};
  std::atomic<uint64_t> snapshots{0};
  std::atomic<uint64_t> snapshots_done{0};
  std::atomic<uint64_t> stacks_done{0};
};

inline constinit Progress progress;

}  // namespace whoholds::analysis
