// Copy edges and their composition, against a model that knows the value of every element.

#include "tracker/copies/provenance.h"

#include <array>
#include <map>
#include <set>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

constexpr uint64_t kElements = 24;

enum class Copies : uint8_t {
  kInColumns,  // No block ever holds one value twice, so every second copy must be known.
  kAnywhere,
  kConverting,  // Casts and transposes too.
};

// The index of each element of a copy's source, by the index of the one that it became.
std::map<uint64_t, uint64_t> Pairs(const Layout& layout) {
  std::map<uint64_t, uint64_t> pairs;
  for (uint64_t element = 0; element < layout.Elements(); ++element) {
    uint64_t from = 0;
    uint64_t to = 0;
    uint64_t rest = element;
    for (const Layout::Dimension& dimension : layout.dimensions) {
      from += rest % dimension.size * dimension.source_stride;
      to += rest % dimension.size * dimension.destination_stride;
      rest /= dimension.size;
    }
    pairs[to] = from;
  }
  return pairs;
}

class ByteModel {
 public:
  ByteModel(Tables& tables, Copies copies) : tables_(tables), copies_(copies) {
    for (Tensor& tensor : tensors_) Renew(tensor);
  }

  void Step() {
    Tensor& one = tensors_[dice_.Below(tensors_.size())];
    Tensor& other = tensors_[dice_.Below(tensors_.size())];
    const uint64_t action = dice_.Below(8);
    if (action == 0) {
      tables_.provenance.Freed(*one.block);
      ASSERT_FALSE(one.block->HasEdges());
      tables_.blocks.Remove(*one.block);
      Renew(one);
    } else if (action == 1) {
      const uint64_t first = dice_.Below(kElements);
      const uint64_t count = 1 + dice_.Below(kElements - first);
      tables_.provenance.Overwritten(*one.block, one.Offsets(first, count));
      for (uint64_t i = first; i < first + count; ++i) one.values[i] = ++last_value_;
    } else if (&one != &other) {
      Copy(other, one);
    }
    Check();
  }

  // Edges between blocks that were never copied directly, the one into the other.
  uint64_t composed() const { return composed_; }

 private:
  struct Tensor {
    Block* block = nullptr;
    DType type = DType::kF32;
    uint64_t start = 0;  // The offset of its first element.
    std::array<uint64_t, kElements> values{};

    Range Offsets(uint64_t first, uint64_t count) const {
      return Range::Of(start + (first * SizeOf(type)), count * SizeOf(type));
    }
    uint64_t IndexAt(uint64_t offset) const { return (offset - start) / SizeOf(type); }
  };

  void Renew(Tensor& tensor) {
    const bool is_short = copies_ == Copies::kConverting && dice_.Below(2) == 0;
    tensor.type = is_short ? DType::kF16 : DType::kF32;
    tensor.start = 8 * dice_.Below(8);
    tensor.block = &tables_.blocks.Add({.address = (last_value_ + 1) * kSmallestPage, .size = 256});
    for (uint64_t& value : tensor.values) value = ++last_value_;
  }

  void Copy(const Tensor& source, Tensor& destination) {
    const bool is_whole = dice_.Below(3) == 0;
    const uint64_t rows = is_whole ? 4 : 1 + dice_.Below(4);
    const uint64_t columns = is_whole ? 6 : 1 + dice_.Below(6);
    const uint64_t count = rows * columns;
    const uint64_t to = dice_.Below(kElements - count + 1);
    const uint64_t from = copies_ == Copies::kInColumns ? to : dice_.Below(kElements - count + 1);
    Layout layout = Layout::Cast(source.type, destination.type, count);
    if (copies_ == Copies::kConverting && dice_.Below(3) == 0)
      layout.dimensions = {{rows, 1, columns}, {columns, rows, 1}};
    layout.Simplify();
    for (const auto& [here, there] : Pairs(layout))
      destination.values[to + here] = source.values[from + there];
    CopyEdge edge{.source = source.block,
                  .destination = destination.block,
                  .from = source.Offsets(from, count),
                  .to = destination.Offsets(to, count)};
    if (layout.IsCast() || !layout.IsLinear()) edge.layout = layout;
    tables_.provenance.Copied(std::move(edge));
    direct_.emplace(source.block->id, destination.block->id);
  }

  // Adds the elements that the edge calls copies.
  void CheckEdge(const CopyEdge& edge, const Tensor& destination, std::set<uint64_t>& copies) {
    const auto source = std::ranges::find(tensors_, edge.source, &Tensor::block);
    ASSERT_NE(source, tensors_.end());
    const Layout layout = edge.layout.value_or(
        Layout::Cast(source->type, source->type, edge.to.size() / SizeOf(source->type)));
    ASSERT_EQ(layout.source_type, source->type);
    ASSERT_EQ(layout.destination_type, destination.type);
    ASSERT_EQ(layout.SourceSpan(), edge.from.size());
    ASSERT_EQ(layout.DestinationSpan(), edge.to.size());
    for (const auto& [here, there] : Pairs(layout)) {
      const uint64_t index = destination.IndexAt(edge.to.begin) + here;
      ASSERT_EQ(destination.values.at(index),
                source->values.at(source->IndexAt(edge.from.begin) + there));
      ASSERT_TRUE(copies.insert(index).second) << "an element is counted twice";
    }
    composed_ += direct_.contains({edge.source->id, edge.destination->id}) ? 0 : 1;
  }

  void Check() {
    std::map<uint64_t, int> originals;  // For each value, its elements that are no copies.
    size_t ends = 0;
    size_t starts = 0;
    for (const Tensor& tensor : tensors_) {
      std::set<uint64_t> copies;
      for (const auto& [end, edge] : tensor.block->links().copied_in)
        CheckEdge(*edge, tensor, copies);
      for (uint64_t i = 0; i < kElements; ++i)
        originals[tensor.values[i]] += copies.contains(i) ? 0 : 1;
      ends += tensor.block->links().copied_in.size();
      starts += tensor.block->links().copied_out.size();
    }
    ASSERT_EQ(starts, ends);
    for (const auto& [value, count] : originals) {
      ASSERT_GE(count, 1) << "every element with this value is called a copy";
      ASSERT_TRUE(count == 1 || copies_ != Copies::kInColumns) << "a copy was lost";
    }
  }

  Tables& tables_;
  Copies copies_;
  Dice dice_{1};
  std::array<Tensor, 5> tensors_;
  std::set<std::pair<BlockId, BlockId>> direct_;
  uint64_t last_value_ = 0;
  uint64_t composed_ = 0;
};

void Walk(Copies copies) {
  WithTables([&](Tables& tables) {
    ByteModel model(tables, copies);
    for (int step = 0; step < 3000 && !testing::Test::HasFailure(); ++step) {
      SCOPED_TRACE(step);
      model.Step();
    }
    EXPECT_GT(model.composed(), 100);
  });
}

TEST(ProvenanceTest, KnowsEveryCopyWhateverWasFreedBetween) { Walk(Copies::kInColumns); }
TEST(ProvenanceTest, JoinsOnlyEqualBytes) { Walk(Copies::kAnywhere); }
TEST(ProvenanceTest, ComposesCastsAndTransposes) { Walk(Copies::kConverting); }

}  // namespace
}  // namespace whoholds::tracker
