#include "platform/linux/signal_safety.h"

#include <atomic>

namespace whoholds::platform {
namespace {

constexpr int kSignalCount = 64;
// glibc's own two, for cancellation and setuid.
constexpr uint64_t kOfLibc = uint64_t{3} << 31;

enum class State : uint8_t { kUnknown, kHarmless, kRisky };

std::atomic<State> state{State::kUnknown};
std::atomic<uint64_t> harmless{kOfLibc};

}  // namespace

void TrustSignalHooks() {
  State expected = State::kUnknown;
  state.compare_exchange_strong(expected, State::kHarmless);
}

void BeforeHandler(int signal, bool is_harmless) {
  if (signal < 1 || signal > kSignalCount) return;
  if (is_harmless) {
    harmless |= uint64_t{1} << (signal - 1);
  } else {
    state = State::kRisky;
  }
}

void CheckCaughtSignals(uint64_t caught) {
  if ((caught & ~harmless) != 0) state = State::kRisky;
}

bool MustHoldSignals() { return state != State::kHarmless; }

}  // namespace whoholds::platform
