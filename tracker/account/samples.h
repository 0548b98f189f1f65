// The live samples of the heap blocks below the minimum size.
//
// A thread takes one whenever it has allocated about `interval` more bytes, so each stands for that
// many. `free` finds them through the same filter as the followed blocks.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/block.h"
#include "tracker/blocks/pointer_filter.h"
#include "tracker/context.h"

namespace whoholds::tracker {

class Samples {
 public:
  struct Sample {
    StackId stack{};
    bool is_inherited = false;
    uint64_t size = 0;
    uint64_t bytes = 0;  // That it stands for, with what the allocator adds to each block.
  };

  Samples(Context& context, PointerFilter& filter);

  // For the first there must be none at that address, and for the second one.
  void Add(uint64_t address, Sample sample);
  void Remove(uint64_t address);
  const Sample* Find(uint64_t address) const;

  const auto& all() const { return by_address_; }
  uint64_t interval() const { return interval_; }
  bool HasTakenAny() const { return has_taken_any_; }

  // In a forked child.
  void Inherit();

 private:
  void Adapt();

  Context& context_;
  PointerFilter& filter_;
  absl::flat_hash_map<uint64_t, Sample> by_address_;
  uint64_t bytes_ = 0;
  uint64_t finest_;
  uint64_t interval_;
  bool has_taken_any_ = false;
};

}  // namespace whoholds::tracker
