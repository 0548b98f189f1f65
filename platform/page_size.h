// The size of the system's pages. On aarch64 the kernel chooses among 4, 16 and 64 KiB.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

namespace whoholds {

// An aligned piece of this size lies within one page on every system.
inline constexpr uint64_t kSmallestPage = 4096;

namespace platform {

uint64_t AskPageSize();

// Zero until it is first needed. Only tests set it themselves.
inline constinit std::atomic<int> page_shift{0};

}  // namespace platform

// As a shift, so that dividing by it is one too.
inline uint64_t PageSize() {
  int shift = platform::page_shift.load(std::memory_order_relaxed);
  if (shift == 0) [[unlikely]] {
    shift = std::countr_zero(platform::AskPageSize());
    platform::page_shift.store(shift, std::memory_order_relaxed);
  }
  return uint64_t{1} << shift;
}

}  // namespace whoholds
