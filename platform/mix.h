// A quick hash of a sequence of words, for keys that stay in this process.
#pragma once

#include <bit>
#include <cstdint>

namespace whoholds::platform {

constexpr uint64_t Mix(uint64_t hash, uint64_t word) {
  return (std::rotl(hash, 23) ^ word) * 0x9e3779b97f4a7c15U;
}

}  // namespace whoholds::platform
