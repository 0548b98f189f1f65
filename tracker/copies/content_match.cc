#include "tracker/copies/content_match.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "platform/modules.h"
#include "tracker/copies/byte_check.h"

namespace whoholds::tracker {
namespace {

constexpr uint64_t kProbe = 64;
// A Python string's reference count, type, length and hash.
constexpr uint64_t kObjectHeader = 32;

// Its second word is then the address of its type.
bool IsObject(MemoryReader& reader, Block& block) {
  std::array<uint64_t, 2> words{};
  return reader.ReadResident({&block, 0}, {reinterpret_cast<char*>(words.data()), sizeof words}) &&
         platform::ModuleAt(words[1]);
}

// The offsets around `at` that no edge fills yet.
Range FreeAround(const Block& block, uint64_t at) {
  Range free = block.Whole();
  const auto next = block.links().copied_in.upper_bound(at);
  if (next != block.links().copied_in.end()) free.end = next->second->to.begin;
  if (next != block.links().copied_in.begin()) free.begin = std::prev(next)->second->to.end;
  return free;
}

// Walks from a position where `holds` toward `limit`, to the last one where it still does.
template <typename Holds>
uint64_t Bisect(uint64_t good, uint64_t limit, Holds holds) {
  if (holds(limit)) return limit;
  while (std::max(good, limit) - std::min(good, limit) > 1) {
    const uint64_t middle = (good + limit) / 2;
    (holds(middle) ? good : limit) = middle;
  }
  return good;
}

std::vector<uint64_t> Divisors(uint64_t number) {
  std::vector<uint64_t> divisors;
  for (uint64_t low = 1; low * low <= number; ++low) {
    if (number % low != 0) continue;
    divisors.push_back(low);
    if (low * low != number) divisors.push_back(number / low);
  }
  std::ranges::sort(divisors);
  return divisors;
}

// Finds the copy's dimensions one at a time, fastest first. Each one's stride in the source, and
// its size, divide the number of elements. Both segments must be resident.
class AxisFinder {
 public:
  AxisFinder(MemoryReader& reader, Segment source, Segment copy, DType type)
      : reader_(reader),
        source_(source),
        copy_(copy),
        layout_{type, type, {}},
        size_(SizeOf(type)),
        elements_(copy.offsets.size() / size_) {}

  std::optional<Layout> Find() {
    const std::vector<uint64_t> divisors = Divisors(elements_);
    while (covered_ < elements_ && layout_.dimensions.size() < recording::kMostDimensions) {
      const std::optional<uint64_t> stride = NextStride(divisors);
      if (!stride) return std::nullopt;
      const auto size = std::find_if(divisors.rbegin(), divisors.rend(), [&](uint64_t n) {
        return n > 1 && elements_ / covered_ % n == 0 && Fits(n, *stride);
      });
      if (size == divisors.rend()) return std::nullopt;
      layout_.dimensions.push_back({*size, *stride, covered_});
      covered_ *= *size;
    }
    if (covered_ != elements_ || layout_.SourceSpan() != source_.offsets.size())
      return std::nullopt;
    return layout_;
  }

 private:
  // An element of the source and one of the copy, by their indices.
  struct Pair {
    uint64_t from;
    uint64_t to;
  };

  // One element rules out nearly all strides, and one read does so for them all.
  std::optional<uint64_t> NextStride(std::span<const uint64_t> divisors) {
    std::vector<Pair> pairs;
    for (const uint64_t stride : divisors.first(divisors.size() - 1))
      pairs.push_back({stride, covered_});
    const std::vector<bool> are_same = AreSame(pairs);
    for (size_t i = 0; i < pairs.size(); ++i) {
      if (are_same[i] && Fits(2, divisors[i])) return divisors[i];
    }
    return std::nullopt;
  }

  bool Fits(uint64_t size, uint64_t stride) {
    if (stride > (elements_ - 1) / (size - 1)) return false;
    std::vector<Pair> pairs;
    for (int trial = 0; trial < 8; ++trial) {
      const uint64_t step = trial < 4 ? size - 1 : dice_.Below(size);
      Pair pair{step * stride, step * covered_};
      for (const Layout::Dimension& dimension : layout_.dimensions) {
        const uint64_t index = dice_.Below(dimension.size);
        pair.from += index * dimension.source_stride;
        pair.to += index * dimension.destination_stride;
      }
      if (std::max(pair.from, pair.to) >= elements_) return false;
      // With no dimension known yet there is only one such element; its mirror image is a second.
      pairs.insert(pairs.end(), {pair, {elements_ - 1 - pair.from, elements_ - 1 - pair.to}});
    }
    return std::ranges::all_of(AreSame(pairs), std::identity());
  }

  std::vector<bool> AreSame(std::span<const Pair> pairs) const {
    std::vector<Range> pieces;
    const auto want = [&](const Segment& segment, uint64_t index) {
      pieces.push_back(
          segment.block->AddressesOf(Range::Of(segment.offsets.begin + (index * size_), size_)));
    };
    for (const Pair& pair : pairs) {
      want(source_, pair.from);
      want(copy_, pair.to);
    }
    std::vector<bool> are_same(pairs.size());
    std::string bytes(pieces.size() * size_, '\0');
    if (!reader_.Read(pieces, bytes.data())) return are_same;
    for (size_t i = 0; i < pairs.size(); ++i)
      are_same[i] = std::memcmp(&bytes[2 * i * size_], &bytes[((2 * i) + 1) * size_], size_) == 0;
    return are_same;
  }

  MemoryReader& reader_;
  Segment source_;
  Segment copy_;
  Layout layout_;
  uint64_t size_;
  uint64_t elements_;
  uint64_t covered_ = 1;
  Dice dice_{1};
};

}  // namespace

CopyEdge ContentEdge(Segment source, Segment copy) {
  return {
      .source = source.block,
      .destination = copy.block,
      .from = source.offsets,
      .to = copy.offsets,
      .stack = copy.block->filled_by != StackId{} ? copy.block->filled_by : copy.block->stack,
      .relation = recording::kByContent,
      .since = std::max(FilledAt(*copy.block), source.block->born),
      .opened = std::max({copy.block->born, source.block->born, copy.block->counted_until + 1})};
}

Run ExtendMatch(MemoryReader& reader, Place source, Place copy, uint64_t min_size) {
  const uint64_t at = copy.offset;
  const Range free = FreeAround(*copy.block, at);
  const Range room = free.Clip(
      {SaturatingSub(at, source.offset), at + SaturatingSub(source.block->size, source.offset)});
  if (!room.Contains(Range::Of(at, kProbe))) return {};
  const auto equal = [&](uint64_t position) {
    std::array<char, kProbe> a;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<char, kProbe> b;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    return room.Contains(Range::Of(position, kProbe)) &&
           reader.ReadResident({source.block, source.offset + position - at}, a) &&
           reader.ReadResident({copy.block, position}, b) && a == b;
  };
  const uint64_t reach = (min_size / 2) - kProbe;
  if (!equal(at + reach) && (at < reach || !equal(at - reach))) return {.is_short = true};
  Range run{Bisect(at, room.begin, equal), Bisect(at, room.end - kProbe, equal) + kProbe};
  // Two headers may be equal now, but the counts in them will change.
  if (run.begin < kObjectHeader && source.offset == at && IsObject(reader, *copy.block))
    run.begin = kObjectHeader;
  // Twins that agree only in part are a copy that was then changed.
  const bool twins = source.offset == at && source.block->size == copy.block->size;
  if (twins && copy.block->size - run.size() > 2 * kProbe) return {};
  CopyEdge edge = ContentEdge({source.block, run.Rebase(at, source.offset)}, {copy.block, run});
  if (Compare(reader, edge, Depth::kSample).verdict != Verdict::kEqual) return {.is_short = !twins};
  return {.edge = std::move(edge)};
}

std::optional<CopyEdge> MatchTransposed(MemoryReader& reader, Segment source, Segment copy,
                                        uint64_t widest) {
  // Making a transpose touches every page of both.
  if (!reader.IsResident(*source.block, source.offsets) ||
      !reader.IsResident(*copy.block, copy.offsets))
    return std::nullopt;
  // Only the size of an element matters here.
  for (const DType type : {DType::kU32, DType::kU16, DType::kU64, DType::kU8}) {
    if (SizeOf(type) > widest || copy.offsets.size() % SizeOf(type) != 0) continue;
    auto layout = AxisFinder(reader, source, copy, type).Find();
    if (!layout || !layout->IsReordered()) continue;
    CopyEdge edge = ContentEdge(source, copy);
    edge.layout = std::move(layout);
    edge.relation |= recording::kReordered;
    if (Compare(reader, edge, Depth::kSample).verdict == Verdict::kEqual) return edge;
  }
  return std::nullopt;
}

}  // namespace whoholds::tracker
