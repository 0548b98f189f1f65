// The key of a run's hashes of buffers. It is random, and is gone when the run is.
#pragma once

#include <memory>
#include <random>
#include <string>

#include "recording/secrets/keyed_hash.h"

namespace whoholds::cli {

struct RunKey {
  recording::HashKey key{};
  std::shared_ptr<void> share;  // While it lives, a rank that starts gets the same key.
};

inline recording::HashKey NewHashKey() {
  std::random_device random;
  std::uniform_int_distribution<uint64_t> any(1, UINT64_MAX);
  return {any(random), any(random)};
}

// Ranks compare their buffers even if each has a launcher. So those of one user and job that run on
// a host at one time get one key, or where that fails, a key each. Not every job has a name.
RunKey JoinKeyOfRanks(const std::string& job);

// For the key's place.
inline std::string NameOfKey(const std::string& job) {
  return "whoholds-ranks-" + std::to_string(recording::KeyedHash({}, job));
}

}  // namespace whoholds::cli
