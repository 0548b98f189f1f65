#include "tracker/account/pool_growth.h"

#include <algorithm>

namespace whoholds::tracker {

void PoolGrowth::Update(const BytesByLibrary& now) {
  for (const auto& [library, bytes] : now) steps_.try_emplace(library);
  for (auto& [library, steps] : steps_) {
    const auto found = now.find(library);
    uint64_t left = found != now.end() ? found->second : 0;
    for (Step& step : steps) left -= step.bytes = std::min(step.bytes, left);
    std::erase_if(steps, [](const Step& step) { return step.bytes == 0; });
    if (left == 0) continue;
    if (steps.empty() || steps.back().line != recording::StackId{}) steps.emplace_back();
    steps.back().bytes += left;
  }
}

bool PoolGrowth::LacksLine() const {
  return std::ranges::any_of(steps_, [](const auto& entry) {
    return !entry.second.empty() && entry.second.back().line == recording::StackId{};
  });
}

void PoolGrowth::SetLine(recording::StackId line) {
  for (auto& [library, steps] : steps_) {
    if (steps.empty() || steps.back().line != recording::StackId{}) continue;
    Step step{line, steps.back().bytes};
    steps.pop_back();
    // One step for each line, so that a loop adds none.
    if (const auto same = std::ranges::find(steps, line, &Step::line); same != steps.end()) {
      step.bytes += same->bytes;
      steps.erase(same);
    }
    steps.push_back(step);
  }
}

void PoolGrowth::AddTo(Shares& shares) const {
  for (const auto& [library, steps] : steps_) {
    for (const Step& step : steps)
      AddShare(shares, {.sort = Sort::kPool, .stack = step.line, .name = library}, step.bytes);
  }
}

}  // namespace whoholds::tracker
