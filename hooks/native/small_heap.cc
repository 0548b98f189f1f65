#include "hooks/native/small_heap.h"

#include <atomic>

#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/small_blocks.h"
#include "tracker/session.h"

namespace whoholds::hooks::native {
namespace {

namespace small_blocks = tracker::small_blocks;

constexpr uint64_t kSamplesPerFinding = 32;

struct Samples {
  absl::flat_hash_map<uint64_t, Sample> by_address;  // Only those that are still marked hold.
  size_t prune_at = 1024;
  int64_t first_process = platform::ProcessId();
};

Samples* samples = nullptr;
std::atomic<uint64_t> sample_step{0};
std::atomic<int> moves_under_way{0};
thread_local int64_t bytes_to_sample = 0;
thread_local uint64_t random_bits = 0;

// Uneven, so that a loop cannot fall into step with it.
int64_t NextStep(uint64_t address) {
  random_bits = (random_bits + address + 1) * 0x9e3779b97f4a7c15U;
  const uint64_t step = sample_step.load(std::memory_order_relaxed);
  return static_cast<int64_t>((step / 2) + ((random_bits >> 24) % step));
}

[[gnu::noinline]] void TakeSample(uint64_t address) {
  // A thread's count starts at zero, which says nothing about its first block.
  const bool is_first = random_bits == 0;
  bytes_to_sample += NextStep(address);
  if (is_first && bytes_to_sample > 0) return;
  bytes_to_sample = std::max<int64_t>(bytes_to_sample, 0);
  tracker::Observe([&](tracker::Tracker& t) {
    if (samples == nullptr) return;
    if (samples->by_address.size() >= samples->prune_at) {
      absl::erase_if(samples->by_address,
                     [](const auto& entry) { return !small_blocks::IsMarked(entry.first); });
      samples->prune_at = (2 * samples->by_address.size()) + 1024;
    }
    samples->by_address[address] = {t.CaptureStack(), platform::ProcessId()};
    small_blocks::Mark(address);
  });
}

}  // namespace

void FollowSmallBlocks(const recording::Options& options) {
  samples = new Samples;
  sample_step = std::clamp(options.min_finding / kSamplesPerFinding, 16 * kKiB, 16 * kMiB);
  small_blocks::Follow();
}

void StopFollowingSmallBlocks() {
  small_blocks::StopFollowing();
  delete std::exchange(samples, nullptr);
}

bool IsFork() { return samples != nullptr && samples->first_process != platform::ProcessId(); }

void* AllocatedSmall(void* block, size_t size) {
  if (block == nullptr) return nullptr;
  small_blocks::Add(Range::At(block, size));
  bytes_to_sample -= static_cast<int64_t>(size);
  if (bytes_to_sample < 0) TakeSample(reinterpret_cast<uint64_t>(block));
  return block;
}

Moving::Moving(void* block)
    : block_(block), counted_(block != nullptr && small_blocks::AreFollowed()) {
  if (!counted_) return;
  ++moves_under_way;
  size_ = small_blocks::Remove(reinterpret_cast<uint64_t>(block));
}

Moving::~Moving() {
  if (counted_) --moves_under_way;
}

void Moving::Failed() {
  if (size_ != 0) small_blocks::Add(Range::At(block_, size_));
}

bool Moving::IsUnderWay() { return moves_under_way != 0; }

const Sample* SampleAt(uint64_t address) {
  if (samples == nullptr || !small_blocks::IsMarked(address)) return nullptr;
  const auto found = samples->by_address.find(address);
  return found != samples->by_address.end() ? &found->second : nullptr;
}

}  // namespace whoholds::hooks::native
