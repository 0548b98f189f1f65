// The heap blocks that were freed last. They tell what an allocator's freed memory was used for.
#pragma once

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tracker/blocks/block_table.h"

namespace whoholds::tracker {

class FormerBlocks {
 public:
  struct Use {
    StackId stack{};
    bool was_read_by_backward = false;

    Use Advanced(uint64_t /*bytes*/) const { return *this; }
    friend bool operator==(Use, Use) = default;
  };

  void Add(const Block& block);

  // The last use of each range that no block has now, or the last for activations.
  void ForEach(const BlockTable& blocks, absl::FunctionRef<void(Range, Use)> visit) const;

  size_t size() const { return ring_.size(); }

 private:
  std::vector<std::pair<Range, Use>> ring_;
  size_t added_ = 0;
};

}  // namespace whoholds::tracker
