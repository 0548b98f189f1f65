#include "tracker/effort/machine.h"

#include "platform/exclusive.h"
#include "platform/kernel_files.h"

namespace whoholds::tracker {

[[gnu::hot]] MachineTime RealMachine::Now() { return MachineTime(platform::Now()); }
uint64_t RealMachine::ProcessorTime() { return platform::ProcessorTime(); }

std::optional<platform::ProcessMemory> RealMachine::ReadProcessMemory() {
  return platform::ReadProcessMemory();
}

uint64_t RealMachine::HighWaterHint() { return platform::HighWaterHint(); }

platform::MemoryLimit RealMachine::TightestLimit() {
  platform::MemoryLimit limit;
  platform::ShareOwnDescriptors([&] {
    if (!limits_) limits_.emplace(platform::ReadKernelFile);
    limit = limits_->Tightest(platform::ReadKernelFile);
  });
  return limit;
}

platform::Residency RealMachine::ResidencyOf(Range addresses, platform::Residency::Probe probe) {
  return {addresses, probe};
}

bool RealMachine::Read(std::span<const Range> pieces, void* out) {
  return platform::ReadMemory(pieces, out);
}

}  // namespace whoholds::tracker
