// The table of live blocks, against one owner for each address.

#include "tracker/blocks/block_table.h"

#include <array>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

constexpr uint64_t kAddresses = 96;

class Model {
 public:
  explicit Model(Tables& tables) : blocks_(tables.blocks), filter_(tables.filter) {}

  void Step() {
    const Range range = Range::Of(dice_.Below(kAddresses - 16), 1 + dice_.Below(16));
    const bool is_mapping = dice_.Below(2) == 0;
    Block* some = LayerOf(is_mapping)[range.begin].block;
    const uint64_t action = dice_.Below(4);
    if (action == 0 && is_mapping) {
      Clear(range, true);
    } else if (action == 0 && some != nullptr) {
      Forget(*some);
      blocks_.Remove(*some);
    } else if (action == 1 && some != nullptr) {
      Forget(*some);
      blocks_.Lift(*some);
      Check();
      Clear(range, is_mapping);
      blocks_.Land(*some, range);
      Enter(*some);
    } else {
      Clear(range, is_mapping);
      Enter(blocks_.Add({.address = range.begin,
                         .size = range.size(),
                         .allocator = is_mapping ? Allocator::kMmap : Allocator::kMalloc}));
    }
    Check();
  }

 private:
  using Layer = std::array<Place, kAddresses>;

  Layer& LayerOf(bool mappings) { return mappings ? mappings_ : heap_; }

  void Enter(Block& block) {
    for (uint64_t i = 0; i < block.size; ++i)
      LayerOf(block.IsMapping())[block.address + i] = {&block, i};
  }

  void Forget(const Block& block) {
    for (Place& place : LayerOf(block.IsMapping())) place = place.block == &block ? Place{} : place;
  }

  // A mapping loses that part, and a heap block goes as a whole.
  void Clear(Range range, bool mappings) {
    for (const auto& [part, place] :
         mappings ? blocks_.MappingsIn(range) : blocks_.HeapBlocksIn(range)) {
      if (mappings) {
        std::fill_n(&mappings_[part.begin], part.size(), Place{});
        const bool is_gone = std::ranges::count(mappings_, place.block, &Place::block) == 0;
        ASSERT_EQ(blocks_.Punch(*place.block, Range::Of(place.offset, part.size())), is_gone);
        if (!is_gone) continue;
      }
      Forget(*place.block);
      blocks_.Remove(*place.block);
    }
    for (uint64_t at = range.begin; at < range.end; ++at)
      ASSERT_EQ(LayerOf(mappings)[at].block, nullptr) << "the table missed address " << at;
  }

  void Check() {
    for (uint64_t at = 0; at < kAddresses; ++at) {
      const Place inner = heap_[at];
      ASSERT_TRUE(blocks_.Locate(at) == (inner.block != nullptr ? inner : mappings_[at])) << at;
      Block* starting = inner.offset == 0 ? inner.block : nullptr;
      ASSERT_EQ(blocks_.HeapBlockAt(at), starting) << at;
      // No two of these few addresses share a counter, so here the filter is exact.
      ASSERT_EQ(filter_.MayContain(reinterpret_cast<void*>(at)), starting != nullptr) << at;
    }
    for (const auto& [id, block] : blocks_.all()) {
      if (block->moving) continue;
      const auto size = std::ranges::count(LayerOf(block->IsMapping()), block.get(), &Place::block);
      ASSERT_GT(size, 0);
      // A pool's slot is emptied when it is next published.
      ASSERT_TRUE(block->pool || block->record->size == static_cast<uint64_t>(size));
      ASSERT_EQ(block->record->id, id);
      ASSERT_EQ(blocks_.Find(id), block.get());
    }
  }

  BlockTable& blocks_;
  const PointerFilter& filter_;
  Dice dice_{1};
  Layer heap_{};
  Layer mappings_{};
};

TEST(BlockTableTest, AgreesWithAnOwnerForEachAddress) {
  WithTables([](Tables& tables) {
    Model model(tables);
    for (int step = 0; step < 2000 && !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE(step);
      model.Step();
    }
  });
}

}  // namespace
}  // namespace whoholds::tracker
