// Reads the program's memory for the tracker, and counts that as work. It cannot fault, and brings
// no page in.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "recording/format/effort_format.h"
#include "tracker/blocks/block.h"
#include "tracker/effort/machine.h"

namespace whoholds::tracker {

class DeviceReader {
 public:
  // Copies the pieces, one after another, to `out`. False if it may not, or cannot.
  virtual bool ReadDevice(const Block& block, std::span<const Range> pieces, char* out) = 0;

 protected:
  ~DeviceReader() = default;
};

class MemoryReader {
 public:
  MemoryReader(Machine& machine, recording::Work& work) : machine_(machine), work_(work) {}

  void SetDevice(DeviceReader* device) { device_ = device; }

  std::optional<platform::ProcessMemory> ReadProcessMemory();

  platform::Residency ResidencyOf(Range addresses, platform::Residency::Probe probe);
  platform::Residency ResidencyOf(const Block& block, Range offsets);
  // False if any of the bytes is outside the block or absent.
  bool IsResident(const Block& block, Range offsets);
  // The same for so many bytes at each place. One question serves those that lie near each other.
  std::vector<bool> AreResident(std::span<const Place> places, uint64_t size);

  // Copies addresses of the host that are known to be resident.
  bool Read(std::span<const Range> pieces, void* out);
  // Copies addresses of the block, on the host or a device, that are known to be resident.
  bool Read(const Block& block, std::span<const Range> pieces, char* out);
  // False if any of the bytes is outside the block, absent or unreadable.
  bool ReadResident(Place place, std::span<char> out);
  // The same for many places, in far fewer system calls. Each gets an equal part of `out`.
  std::vector<bool> ReadResident(std::span<const Place> places, std::span<char> out);

 private:
  void CountRead(std::span<const Range> pieces);

  Machine& machine_;
  recording::Work& work_;
  DeviceReader* device_ = nullptr;
};

}  // namespace whoholds::tracker
