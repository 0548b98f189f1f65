#include "platform/linux/signal_safety.h"

#include <atomic>

namespace whoholds::platform {
namespace {

constexpr int kSignalCount = 64;
// glibc's own two, for setuid and for cancellation, which does nothing unless it is asynchronous.
constexpr uint64_t kOfLibc = uint64_t{3} << 31;

enum class HostHandlers : uint8_t { kUnknown, kHarmless, kRisky };

std::atomic<HostHandlers> host_handlers{HostHandlers::kUnknown};
std::atomic<uint64_t> harmless{kOfLibc};

}  // namespace

void TrustSignalHooks() {
  HostHandlers expected = HostHandlers::kUnknown;
  host_handlers.compare_exchange_strong(expected, HostHandlers::kHarmless);
}

void AllowHandler(int signal) {
  if (signal >= 1 && signal <= kSignalCount) harmless |= uint64_t{1} << (signal - 1);
}

void HoldSignalsFromNowOn() { host_handlers = HostHandlers::kRisky; }

void CheckCaughtSignals(uint64_t caught) {
  if ((caught & ~harmless) != 0) HoldSignalsFromNowOn();
}

bool MustHoldSignals() { return host_handlers != HostHandlers::kHarmless; }

}  // namespace whoholds::platform
