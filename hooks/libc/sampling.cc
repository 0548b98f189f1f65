#include "hooks/libc/sampling.h"

#include "platform/exclusive.h"
#include "tracker/blocks/small_blocks.h"
#include "tracker/session.h"

namespace whoholds::hooks {
namespace {

struct Sampler {
  uint64_t interval = 0;  // The mean that the present step was drawn with. Zero before the first.
  uint64_t random_bits = 0;
};
constinit thread_local Sampler sampler;

constexpr uint64_t kPassedOverInFork = 4 * kMiB;
constinit thread_local uint64_t passed_over = 0;

// Uneven, so that a loop cannot fall into step with it. Unlike exponential steps, these cannot
// crowd or leave wide gaps, which makes an estimate about three times as exact.
int64_t DrawStep(uint64_t address) {
  const bool is_first = sampler.interval == 0;
  sampler.interval = tracker::sample_interval.load(std::memory_order_relaxed);
  sampler.random_bits = (sampler.random_bits + address + 1) * 0x9e3779b97f4a7c15U;
  // A thread starts in the middle of a step.
  return static_cast<int64_t>((is_first ? 0 : sampler.interval / 2) +
                              ((sampler.random_bits >> 24) % sampler.interval));
}

}  // namespace

void* AllocatedSmall(void* block, size_t size) {
  const auto address = reinterpret_cast<uint64_t>(block);
  if (block != nullptr && tracker::small_blocks::AreFollowed())
    tracker::small_blocks::Add(Range::At(block, size));
  // Unwatched, every block counts as small, and stepping through a vast one would take long.
  if (bytes_until_sample < 0 && (block == nullptr || !tracker::IsWatching()))
    bytes_until_sample = DrawStep(address);
  uint64_t stands_for = 0;
  for (; bytes_until_sample < 0; bytes_until_sample += DrawStep(address))
    stands_for += sampler.interval;
  if (stands_for == 0 || size == 0) return block;
  // A shell forks for the least thing, and such a child is not worth a recording.
  passed_over = tracker::IsWatching() && platform::IsFreshFork() ? passed_over + stands_for : 0;
  if (passed_over > 0 && passed_over < kPassedOverInFork) return block;
  tracker::ObserveRoutine([&](tracker::Tracker& t) {
    t.OnSample(Range::At(block, size), stands_for);
    // A needless store would take from other threads the cache line that their hooks read.
    if (tracker::sample_interval != t.samples().interval())
      tracker::sample_interval = t.samples().interval();
  });
  return block;
}

}  // namespace whoholds::hooks
