#include "tracker/account/samples.h"

#include <algorithm>

namespace whoholds::tracker {
namespace {

constexpr uint64_t kUsualInterval = 512 * kKiB;
constexpr uint64_t kWidestForBudget = 8 * kMiB;
// Many more live samples would fill the filter, and slow every `free`.
constexpr uint64_t kEnoughSamples = 2048;
constexpr Work kWorkOfSample{.names = 4};

// A finding of --native-holders is shared out among lines by its samples, and so needs some dozens.
uint64_t FinestInterval(const recording::Options& options) {
  return options.native_holders ? std::clamp(options.min_finding / 32, 16 * kKiB, kUsualInterval)
                                : kUsualInterval;
}

}  // namespace

Samples::Samples(Context& context, PointerFilter& filter)
    : context_(context),
      filter_(filter),
      finest_(FinestInterval(context.options)),
      interval_(finest_) {}

void Samples::Add(uint64_t address, Sample sample) {
  by_address_[address] = sample;
  filter_.Add(address);
  bytes_ += sample.bytes;
  has_taken_any_ = true;
  Adapt();
}

void Samples::Remove(uint64_t address) {
  bytes_ -= by_address_.extract(address).mapped().bytes;
  filter_.Remove(address);
}

const Samples::Sample* Samples::Find(uint64_t address) const {
  const auto found = by_address_.find(address);
  return found != by_address_.end() ? &found->second : nullptr;
}

void Samples::Inherit() {
  for (auto& [address, sample] : by_address_) sample.is_inherited = true;
}

// Leaving a sample out would bias the estimate, so a refusal spaces the later ones more widely.
void Samples::Adapt() {
  context_.governor.Charge(Job::kSamples, kWorkOfSample, 0);
  const bool is_allowed = context_.governor.Allows(Job::kSamples);
  interval_ = std::clamp(is_allowed ? interval_ / 2 : interval_ * 2, finest_, kWidestForBudget);
  interval_ = std::max(interval_, bytes_ / kEnoughSamples);
}

}  // namespace whoholds::tracker
