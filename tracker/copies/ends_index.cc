#include "tracker/copies/ends_index.h"

#include <xxhash.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <utility>

#include "tracker/blocks/file_table.h"
#include "tracker/copies/byte_check.h"
#include "tracker/copies/elements.h"

namespace whoholds::tracker {
namespace {

// The key skips the first bytes, where a Python object has its header.
constexpr uint64_t kKeyAt = 128;
constexpr uint64_t kKeySize = 128;
constexpr uint64_t kLargestHeader = 4 * kKiB;
constexpr uint64_t kCastProbe = 32;   // Elements.
constexpr size_t kReadTogether = 64;  // Sources.
constexpr int kMostTries = 2048;      // Of one size, for one block.
// Tables of small numbers all look alike at their ends, and each look at the rest takes many reads.
constexpr int kMostCompared = 16;  // For transposes, and again for casts.

constexpr std::array kCastTypes = {DType::kF32, DType::kF64, DType::kF16, DType::kBF16, DType::kI64,
                                   DType::kI32, DType::kI16, DType::kU16, DType::kU8,   DType::kI8};

// The part of a block that can hold elements.
Range Payload(const Block& block) {
  if (block.file != nullptr) {
    return block.Whole().Clip({0, SaturatingSub(block.file->size, block.file_offset)});
  }
  return block.Whole();
}

uint64_t KeyOf(const char* window) { return XXH3_64bits(window, kKeySize); }

uint32_t HashOf(std::span<const char> head) { return XXH3_64bits(head.data(), head.size()); }

// Whether the last elements of `after` are casts of the last ones of `before`.
bool EndsInCastOf(DType from, std::span<const char> before, DType to, std::span<const char> after) {
  const uint64_t count = std::min(kCastProbe, before.size() / SizeOf(from));
  for (uint64_t back = 1; back <= count; ++back) {
    if (!IsCastOf(from, before.last(back * SizeOf(from)).data(), to,
                  after.last(back * SizeOf(to)).data())) {
      return false;
    }
  }
  return true;
}

}  // namespace

EndsIndex::EndsIndex(MemoryReader& reader, const std::vector<Block*>& sources, uint64_t min_size)
    : reader_(reader), min_size_(min_size) {
  all_.reserve(sources.size());
  std::vector<Segment> waiting;
  const auto add_waiting = [&] {
    for (const Ends& ends : ReadEnds(std::exchange(waiting, {}))) Add(ends);
  };
  const auto add = [&](Segment segment) {
    waiting.push_back(segment);
    if (waiting.size() == kReadTogether) add_waiting();
  };
  for (Block* block : sources) {
    add({block, Payload(*block)});
    if (block->file == nullptr) continue;
    for (const Range tensor : block->file->tensors) {
      if (tensor.begin >= block->file_offset) add({block, tensor.Rebase(block->file_offset, 0)});
    }
  }
  add_waiting();
}

std::vector<EndsIndex::Ends> EndsIndex::ReadEnds(std::vector<Segment> segments) const {
  // A bytes object ends in one spare zero, so its last elements begin one byte sooner.
  constexpr uint64_t kRead = kEndSize + 1;
  std::erase_if(segments, [](const Segment& segment) { return segment.offsets.size() < kRead; });
  std::vector<Place> places;
  for (const auto& [block, offsets] : segments)
    places.insert(places.end(), {{block, offsets.begin}, {block, offsets.end - kRead}});
  std::string bytes(places.size() * kRead, '\0');
  const std::vector<bool> is_read = reader_.ReadResident(places, bytes);
  std::vector<Ends> all;
  for (size_t head = 0; head < places.size(); head += 2) {
    if (!is_read[head] || !is_read[head + 1]) continue;
    Ends& ends = all.emplace_back(Ends{segments[head / 2], {}, {}});
    uint64_t end = (head + 2) * kRead;
    if (ends.segment.offsets.size() % 2 == 1 && bytes[end - 1] == 0) {
      --end;
      --ends.segment.offsets.end;
    }
    bytes.copy(ends.head.data(), kEndSize, head * kRead);
    bytes.copy(ends.tail.data(), kEndSize, end - kEndSize);
  }
  return all;
}

void EndsIndex::Add(const Ends& ends) {
  by_head_.try_emplace(KeyOf(&ends.head[kKeyAt]), all_.size());
  by_size_.emplace(ends.segment.offsets.size(), all_.size());
  Entry entry{ends.segment, HashOf(ends.head), ends.head[0], {}, {}};
  std::ranges::copy(std::span(ends.head).subspan(kKeyAt, entry.start.size()), entry.start.begin());
  std::ranges::copy(std::span(ends.tail).last(entry.tail.size()), entry.tail.begin());
  all_.push_back(entry);
}

bool EndsIndex::MatchConverted(Block& copy, AddEdge add, uint64_t& tried) const {
  const std::vector<Ends> ends = ReadEnds({{&copy, copy.Whole()}});
  auto edge = ends.empty() ? std::nullopt : FindCastOrTranspose(ends[0], tried);
  return edge && add(*std::move(edge));
}

// Where one part ends, the next begins.
bool EndsIndex::MatchParts(Block& copy, AddEdge add) const {
  uint64_t at = 0;
  for (std::array<char, kKeySize> window{}; reader_.ReadResident({&copy, at + kKeyAt}, window);) {
    const auto found = by_head_.find(KeyOf(window.data()));
    if (found == by_head_.end() || !IsDistinctive({window.data(), window.size()})) break;
    const Segment& source = all_[found->second].segment;
    if (!CanBeOriginalOf(*source.block, copy)) break;
    Run run = ExtendMatch(reader_, {source.block, source.offsets.begin + kKeyAt},
                          {&copy, at + kKeyAt}, min_size_);
    if (!run.edge) break;
    const uint64_t end = run.edge->to.end;
    if (!add(*std::move(run.edge))) break;
    at = end;
  }
  return !copy.links().copied_in.empty();
}

std::optional<CopyEdge> EndsIndex::FindCastOrTranspose(const Ends& copy, uint64_t& tried) const {
  const uint64_t size = copy.segment.offsets.size();
  const auto first_match = [&](Range sizes, auto match) -> std::optional<CopyEdge> {
    int tries = 0;
    for (auto it = by_size_.lower_bound(sizes.begin);
         it != by_size_.end() && it->first < sizes.end && ++tries <= kMostTries; ++it) {
      const Entry& source = all_[it->second];
      ++tried;
      if (!CanBeOriginalOf(*source.segment.block, *copy.segment.block)) continue;
      if (auto edge = match(source)) return edge;
    }
    return std::nullopt;
  };

  int compared = 0;
  std::optional<Start> start(std::in_place);
  if (!reader_.ReadResident({copy.segment.block, 0}, *start)) start.reset();
  for (const DType to : kCastTypes) {
    // Asked once, and past an object's header: any two blank blocks would otherwise be compared.
    const uint64_t probe = kCastProbe * SizeOf(to);
    if (!IsDistinctive({&copy.tail[kEndSize - probe], probe}, to) &&
        !IsDistinctive({&copy.head[kKeyAt], kEndSize - kKeyAt}, to)) {
      continue;
    }
    for (const DType from : kCastTypes) {
      const bool has_float = std::max(from, to) >= DType::kF16;
      if (from == to || size % SizeOf(to) != 0 || (SizeOf(from) == SizeOf(to) && !has_float))
        continue;
      const Range sizes = Range::Of(size / SizeOf(to) * SizeOf(from), kLargestHeader);
      const auto cast = [&](const Entry& source) {
        const bool is_worth_reading =
            compared < kMostCompared && MayBeCast(source, from, copy, start, to);
        compared += is_worth_reading ? 1 : 0;
        return is_worth_reading ? MatchCast(source, from, copy, to) : std::nullopt;
      };
      if (auto edge = first_match(sizes, cast)) return edge;
    }
  }

  // A transpose leaves the first and the last element in place. Ruling one out takes far
  // more reads than a cast does.
  const uint32_t head_hash = HashOf(copy.head);
  std::vector<std::pair<ptrdiff_t, const Entry*>> alike;  // With the bytes that end both.
  const auto note_alike = [&](const Entry& source) -> std::optional<CopyEdge> {
    const auto tail = source.tail | std::views::reverse;
    const ptrdiff_t same =
        std::ranges::mismatch(tail, copy.tail | std::views::reverse).in1 - tail.begin();
    if (same > 0 && source.first == copy.head[0] && source.head_hash != head_hash)
      alike.emplace_back(same, &source);
    return std::nullopt;
  };
  if (IsDistinctive({copy.head.data(), copy.head.size()}))
    first_match(Range::Of(size, 1), note_alike);
  // A float's last byte is its exponent, which many sources share.
  std::ranges::stable_sort(alike, std::greater(), [](const auto& each) { return each.first; });
  for (const auto& [same, source] : alike | std::views::take(kMostCompared)) {
    if (auto edge = MatchTransposed(reader_, source->segment, copy.segment, same)) return edge;
  }
  return std::nullopt;
}

// The source may begin with a header, so the two are lined up at their ends.
bool EndsIndex::MayBeCast(const Entry& source, DType from, const Ends& copy,
                          const std::optional<Start>& start, DType to) {
  const uint64_t elements = copy.segment.offsets.size() / SizeOf(to);
  const uint64_t header = source.segment.offsets.size() - (elements * SizeOf(from));
  // Many buffers end in zeros, so the start has to rule those out.
  if (start && header <= kKeyAt && header % SizeOf(from) == 0) {
    const uint64_t cast_end = (kKeyAt + source.start.size() - header) / SizeOf(from) * SizeOf(to);
    if (!EndsInCastOf(from, source.start, to, std::span(*start).first(cast_end))) return false;
  }
  return EndsInCastOf(from, source.tail, to, copy.tail);
}

std::optional<CopyEdge> EndsIndex::MatchCast(const Entry& source, DType from, const Ends& copy,
                                             DType to) const {
  const uint64_t end = source.segment.offsets.end;
  std::array<char, kEndSize> tail{};
  if (!reader_.ReadResident({source.segment.block, end - kEndSize}, tail) ||
      !EndsInCastOf(from, tail, to, copy.tail)) {
    return std::nullopt;
  }
  const Layout layout = Layout::Cast(from, to, copy.segment.offsets.size() / SizeOf(to));
  CopyEdge edge =
      ContentEdge({source.segment.block, {end - layout.SourceSpan(), end}}, copy.segment);
  edge.layout = layout;
  edge.relation |= recording::kCast;
  if (Compare(reader_, edge, Depth::kSample).verdict != Verdict::kEqual) return std::nullopt;
  return edge;
}

}  // namespace whoholds::tracker
