// The clock and the process's memory, as the tracker reads them. Unit tests pass a scripted
// machine.
#pragma once

#include <optional>
#include <span>

#include "platform/memory.h"
#include "platform/memory_limit.h"
#include "platform/regions.h"
#include "recording/format/time.h"

namespace whoholds::tracker {

using platform::kMillisecond;
using platform::kSecond;
using recording::kLasting;
using recording::MachineTime;
using recording::Nanoseconds;
using recording::ProgramTime;

// platform/memory.h or platform/regions.h has the contract of each.
class Machine {
 public:
  virtual ~Machine() = default;

  virtual MachineTime Now() = 0;
  virtual uint64_t ProcessorTime() = 0;
  virtual std::optional<platform::ProcessMemory> ReadProcessMemory() = 0;
  virtual uint64_t HighWaterHint() = 0;
  virtual platform::MemoryLimit TightestLimit() = 0;
  virtual platform::Residency ResidencyOf(Range addresses, platform::Residency::Probe probe) = 0;
  virtual bool Read(std::span<const Range> pieces, void* out) = 0;
  virtual std::vector<platform::Region> ListRegions() = 0;
  virtual uint64_t HeapBreak() = 0;
  virtual uint64_t OwnBytes() = 0;
};

// Call only inside RunExclusive.
class RealMachine final : public Machine {
 public:
  MachineTime Now() override;
  uint64_t ProcessorTime() override;
  std::optional<platform::ProcessMemory> ReadProcessMemory() override;
  uint64_t HighWaterHint() override;
  platform::MemoryLimit TightestLimit() override;
  platform::Residency ResidencyOf(Range addresses, platform::Residency::Probe probe) override;
  bool Read(std::span<const Range> pieces, void* out) override;
  std::vector<platform::Region> ListRegions() override { return platform::ListRegions(); }
  uint64_t HeapBreak() override { return platform::HeapBreak(); }
  uint64_t OwnBytes() override { return platform::ShimResidentBytes(); }

 private:
  std::optional<platform::MemoryLimits> limits_;
};

}  // namespace whoholds::tracker
