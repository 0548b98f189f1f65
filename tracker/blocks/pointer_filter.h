// Tells `free`, with one load and no lock, that a pointer is not a followed block.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace whoholds::tracker {

// Two counting filters. The first goes by page, so a run of small frees stays on a few cache lines;
// the second spares the small blocks that share a page with a large one.
class PointerFilter {
 public:
  bool MayContain(const void* pointer) const {
    const auto address = reinterpret_cast<uint64_t>(pointer);
    return by_page_[PageSlot(address)].load(std::memory_order_relaxed) != 0 &&
           by_address_[AddressSlot(address)].load(std::memory_order_relaxed) != 0;
  }

  // Only one thread at a time may change it.
  void Add(uint64_t address) { Count(address, 1); }
  void Remove(uint64_t address) { Count(address, -1); }

 private:
  static constexpr int kPageBits = 16;
  static constexpr int kAddressBits = 17;

  static size_t PageSlot(uint64_t address) { return (address >> 12) & ((1U << kPageBits) - 1); }
  static size_t AddressSlot(uint64_t address) {
    return (address * 0x9e3779b97f4a7c15U) >> (64 - kAddressBits);
  }

  void Count(uint64_t address, int step) {
    for (auto* slot : {&by_page_[PageSlot(address)], &by_address_[AddressSlot(address)]}) {
      // A counter that reached its top has lost count, and stays there.
      const uint8_t count = slot->load(std::memory_order_relaxed);
      if (count != UINT8_MAX) slot->store(count + step, std::memory_order_relaxed);
    }
  }

  std::array<std::atomic<uint8_t>, size_t{1} << kPageBits> by_page_{};
  std::array<std::atomic<uint8_t>, size_t{1} << kAddressBits> by_address_{};
};

}  // namespace whoholds::tracker
