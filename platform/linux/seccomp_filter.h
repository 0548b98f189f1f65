// What a seccomp filter would do to the shim's own system calls.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <span>

namespace whoholds::platform {

// The system calls that the shim makes unasked.
std::span<const int> OwnCalls();

enum class FilterEffect : uint8_t {
  kNone,  // Other calls may fail, which the shim is ready for.
  kDeniesReads,
  kFatal,  // One of them would raise SIGSYS.
};

// kNone for a filter that the kernel will refuse.
FilterEffect EffectOf(std::span<const sock_filter> filter);

}  // namespace whoholds::platform
