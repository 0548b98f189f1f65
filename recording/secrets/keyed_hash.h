// Hashes that only the holder of a key can make, so that nobody can test a guess against them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace whoholds::recording {

// All zero is no key. It lives in memory and in the hand-off, and never in an output.
using HashKey = std::array<uint64_t, 2>;

// SipHash-2-4. xxHash takes a secret too, but does not promise to keep it.
uint64_t KeyedHash(const HashKey& key, std::string_view bytes);

}  // namespace whoholds::recording
