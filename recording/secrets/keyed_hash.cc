#include "recording/secrets/keyed_hash.h"

#include <bit>
#include <cstddef>

namespace whoholds::recording {

uint64_t KeyedHash(const HashKey& key, std::string_view bytes) {
  uint64_t a = key[0] ^ 0x736f6d6570736575U;
  uint64_t b = key[1] ^ 0x646f72616e646f6dU;
  uint64_t c = key[0] ^ 0x6c7967656e657261U;
  uint64_t d = key[1] ^ 0x7465646279746573U;
  const auto mix = [&](int rounds) {
    for (; rounds > 0; --rounds) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  };
  for (size_t at = 0; at <= bytes.size(); at += 8) {
    uint64_t word = 0;
    if (bytes.copy(reinterpret_cast<char*>(&word), 8, at) < 8) word |= uint64_t{bytes.size()} << 56;
    d ^= word;
    mix(2);
    a ^= word;
  }
  c ^= 0xff;
  mix(4);
  return a ^ b ^ c ^ d;
}

}  // namespace whoholds::recording
