// Nobody can see into a private allocator's pages, so they are charged to the lines under which
// they became resident.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/account/share_log.h"

namespace whoholds::tracker {

class PoolGrowth {
 public:
  using BytesByLibrary = absl::flat_hash_map<ShareKey::Name, uint64_t>;

  // What is new has no line yet. What has gone is taken from the latest growth.
  void Update(const BytesByLibrary& now);

  bool LacksLine() const;
  void SetLine(recording::StackId line);

  void AddTo(Shares& shares) const;

 private:
  struct Step {
    recording::StackId line{};
    uint64_t bytes = 0;
  };

  absl::flat_hash_map<ShareKey::Name, std::vector<Step>> steps_;  // Oldest first.
};

}  // namespace whoholds::tracker
