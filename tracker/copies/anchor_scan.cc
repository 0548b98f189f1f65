#include "tracker/copies/anchor_scan.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tracker/copies/byte_check.h"
#include "tracker/copies/elements.h"

namespace whoholds::tracker {
namespace {

// A source is looked at once every kStride bytes. An anchor is entered under each of kStride
// shifts, so one of them lines up whatever the offset between the two.
constexpr uint64_t kAnchorSize = CopyEdge::kMatchSize;
constexpr uint64_t kStride = 64;
constexpr uint64_t kAnchorKeySize = 16;
constexpr uint64_t kScanChunk = 32 * kKiB;
constexpr uint64_t kResidencyStep = 64 * kMiB;
constexpr size_t kMostAnchors = 1024;
constexpr size_t kChains = kMostAnchors * kStride / 2;
constexpr size_t kMostCopies = 4096;  // Blank ones give no anchor.
constexpr int kMostAnchorTries = 32;  // For one anchor.
constexpr int kMostScoutTries = 2;
constexpr uint64_t kBytesPerAnchor = 128 * kKiB;
constexpr uint64_t kMostAnchorsOfCopy = 32;

// Most scans find nothing, or the same again and again. So the sources' chunks are read in random
// order, and only until a finding's worth of a copy would have shown this many anchors. Each match
// that is news puts that end off by half as long. So a scan goes on for as long as news comes at
// about a quarter of that copy's rate, and a trickle does not keep it going. News from a stack that
// gave some before prolongs only the reading of such stacks: the others have had their chance.
constexpr uint64_t kAnchorsOfPatience = 9;
// More anchors bring that end sooner. One costs about as much as reading 20 KiB.
constexpr uint64_t kSourceBytesPerScout = 256 * kKiB;

struct Chunk {
  Block* source;
  uint64_t offset : 48;
  uint64_t size : 16;
};

struct Anchor {
  Place place;
  std::array<char, kAnchorSize> bytes;
  std::vector<Place> found;  // Elsewhere than in its own place.
  int tries_left = 0;
  bool found_in_part = false;  // As one is that lies across the end of a row.

  // Whether that place tells more than the earlier ones did.
  bool IsNews(const Block& block) const {
    const Block& own = *place.block;
    const auto is_original = [&](Place earlier) { return CanBeOriginalOf(*earlier.block, own); };
    // A repeat matters only as a reason to doubt an original.
    if (&block == &own) {
      return std::ranges::any_of(found, is_original) &&
             std::ranges::find(found, &own, &Place::block) == found.end();
    }
    // The oldest is the one that will be named.
    return CanBeOriginalOf(block, own) && std::ranges::none_of(found, [&](Place earlier) {
             return (earlier.block->stack == block.stack || earlier.block->id < block.id) &&
                    is_original(earlier);
           });
  }
};

// Zero for a repeated word, which would be found everywhere.
uint64_t KeyAt(const char* bytes) {
  std::array<uint64_t, 2> words;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::memcpy(words.data(), bytes, sizeof words);
  if (words[0] == words[1]) return 0;
  return (words[0] * 0x9e3779b97f4a7c15U) ^ (words[1] * 0xc2b2ae3d27d4eb4fU);
}

// Lets through one or two in a hundred of the keys that it was not given.
class KeyFilter {
 public:
  void Add(uint64_t key) { words_[key >> kShift] |= BitsOf(key); }
  bool MayHave(uint64_t key) const { return (~words_[key >> kShift] & BitsOf(key)) == 0; }

 private:
  static constexpr int kShift = 50;

  static uint64_t BitsOf(uint64_t key) {
    return (uint64_t{1} << ((key >> 44) % 64)) | (uint64_t{1} << ((key >> 38) % 64));
  }

  std::vector<uint64_t> words_ = std::vector<uint64_t>(size_t{1} << (64 - kShift));
};

class Scanner {
 public:
  explicit Scanner(MemoryReader& reader) : reader_(reader) {}

  std::span<Anchor> anchors() { return anchors_; }

  void AddAnchors(Block& copy, uint64_t count, int tries) {
    const uint64_t step = copy.size / count;
    Dice dice(static_cast<uint64_t>(copy.id) + (anchors_.size() << 32));
    std::vector<Place> places;
    places.reserve(count);
    // Aligned, since rows mostly are.
    for (uint64_t i = 0; i < count; ++i)
      places.push_back({&copy, RoundDown((i * step) + dice.Below(step), kAnchorSize)});
    std::string bytes(count * kAnchorSize, '\0');
    const std::vector<bool> is_read = reader_.ReadResident(places, bytes);
    for (uint64_t i = 0; i < count; ++i) {
      Anchor anchor{places[i], {}, {}, tries};
      bytes.copy(anchor.bytes.data(), kAnchorSize, i * kAnchorSize);
      if (!is_read[i] || !IsDistinctive({anchor.bytes.data(), kAnchorSize})) continue;
      for (uint64_t shift = 0; shift < kStride; ++shift) {
        const uint64_t key = KeyAt(&anchor.bytes[shift]);
        const auto entry = static_cast<uint32_t>(next_.size());
        next_.push_back(key == 0 ? 0 : std::exchange(FirstOf(key), entry + 1));
        if (key != 0) filter_.Add(key);
      }
      anchors_.push_back(std::move(anchor));
    }
  }

  // Without news, it ends after `patience` chunks.
  void Scan(std::span<const Chunk> chunks, uint64_t patience) {
    uint64_t end = patience;
    uint64_t end_of_others = patience;
    for (uint64_t at = 0; at < std::min<uint64_t>(end, chunks.size()); ++at) {
      if (at >= end_of_others && !stacks_of_news_.contains(chunks[at].source->stack)) continue;
      const size_t stacks_before = stacks_of_news_.size();
      ScanChunk(chunks[at]);
      const auto put_off = [&](uint64_t from, uint64_t news) {
        return std::min(from + (news * patience / 2), at + (2 * patience));
      };
      end = put_off(end, std::exchange(news_, 0));
      if (at < end_of_others && stacks_of_news_.size() > stacks_before)
        end_of_others = put_off(end_of_others, 1);
    }
  }

 private:
  uint32_t& FirstOf(uint64_t key) { return first_[(key >> 22) % kChains]; }

  void ScanChunk(const Chunk& chunk) {
    const Range addresses = chunk.source->AddressesOf(Range::Of(chunk.offset, chunk.size));
    if (!reader_.Read(*chunk.source, {&addresses, 1}, buffer_.data())) return;
    for (uint64_t i = 0; i + kAnchorKeySize <= addresses.size(); i += kStride) {
      const uint64_t key = KeyAt(&buffer_[i]);
      if (key != 0 && filter_.MayHave(key)) TryAnchors(key, chunk, chunk.offset + i);
    }
  }

  // From the buffer, unless the bytes reach beyond the chunk that it holds.
  bool ReadAround(const Chunk& chunk, uint64_t offset, std::span<char> out) {
    if (offset < chunk.offset || offset + out.size() > chunk.offset + chunk.size)
      return reader_.ReadResident({chunk.source, offset}, out);
    buffer_.copy(out.data(), out.size(), offset - chunk.offset);
    return true;
  }

  void TryAnchors(uint64_t key, const Chunk& chunk, uint64_t offset) {
    for (uint32_t entry = FirstOf(key); entry != 0; entry = next_[entry - 1]) {
      Anchor& anchor = anchors_[(entry - 1) / kStride];
      const uint64_t shift = (entry - 1) % kStride;
      const Place start{chunk.source, offset - shift};
      std::array<char, kAnchorSize> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      if (KeyAt(&anchor.bytes[shift]) != key || offset < shift || start == anchor.place ||
          --anchor.tries_left < 0 || !ReadAround(chunk, start.offset, bytes)) {
        continue;
      }
      if (bytes == anchor.bytes) {
        if (anchor.IsNews(*start.block)) {
          ++news_;
          // The copy is read too, for the repeats that would make it a look-up.
          stacks_of_news_.insert({start.block->stack, anchor.place.block->stack});
        }
        anchor.found.push_back(start);
      } else if (CanBeOriginalOf(*start.block, *anchor.place.block)) {
        anchor.found_in_part |=
            std::memcmp(&bytes[shift], &anchor.bytes[shift], kAnchorKeySize) == 0;
      }
    }
  }

  MemoryReader& reader_;
  std::vector<Anchor> anchors_;
  uint64_t news_ = 0;  // In the chunk that is being read.
  absl::flat_hash_set<StackId> stacks_of_news_;
  KeyFilter filter_;
  // Chains of entries, which count from one. A hash map would take ten times the memory.
  std::vector<uint32_t> first_ = std::vector<uint32_t>(kChains);
  std::vector<uint32_t> next_;
  std::string buffer_ = std::string(kScanChunk, '\0');
};

uint64_t AnchorsFor(const Block& copy) {
  return std::clamp<uint64_t>(copy.size / kBytesPerAnchor, 4, kMostAnchorsOfCopy);
}

void AddResidentChunks(MemoryReader& reader, Block& source, Range offsets,
                       std::vector<Chunk>& chunks) {
  for (uint64_t base = offsets.begin; base < offsets.end; base += kResidencyStep) {
    const Range part = offsets.Clip(Range::Of(base, kResidencyStep));
    const platform::Residency pages = reader.ResidencyOf(source, part);
    for (uint64_t at = part.begin; at < part.end && pages.Share() > 0; at += kScanChunk) {
      const Range chunk = part.Clip(Range::Of(at, kScanChunk));
      if (pages.Covers(source.AddressesOf(chunk))) chunks.push_back({&source, at, chunk.size()});
    }
  }
}

std::vector<Chunk> ShuffledChunks(MemoryReader& reader, const std::vector<Block*>& sources,
                                  BlockId youngest_copy) {
  std::vector<Chunk> chunks;
  for (Block* source : sources) {
    if (source->file == nullptr && source->id > youngest_copy) continue;
    if (!source->IsMapping()) AddResidentChunks(reader, *source, source->Whole(), chunks);
    for (const Range piece : source->links().pieces)
      AddResidentChunks(reader, *source, piece, chunks);
  }
  Dice dice(chunks.size());
  for (size_t left = chunks.size(); left > 1; --left)
    std::swap(chunks[left - 1], chunks[dice.Below(left)]);
  return chunks;
}

// Scouts are anchors that only keep a scan going. Returns how many anchors of both sorts a
// finding's worth of a copy can be expected to have.
uint64_t AddScouts(Scanner& scanner, std::span<Block* const> copies, uint64_t source_bytes,
                   uint64_t finding) {
  const uint64_t most = std::min<uint64_t>(source_bytes / kSourceBytesPerScout, kMostAnchors);
  uint64_t bytes = 0;
  for (const Block* copy : copies) bytes += copy->size;
  // Two in one chunk are hardly better than one.
  const uint64_t spacing = std::max(bytes / (most + 1), kScanChunk);
  uint64_t widest = kScanChunk;
  for (Block* copy : copies) {
    const uint64_t scouts = std::min(SaturatingSub(copy->size / spacing, AnchorsFor(*copy)),
                                     SaturatingSub(kMostAnchors, scanner.anchors().size()));
    if (scouts > 0) scanner.AddAnchors(*copy, scouts, kMostScoutTries);
    widest = std::max(widest, copy->size / (AnchorsFor(*copy) + scouts));
  }
  return std::clamp<uint64_t>(finding / widest, 1, scanner.anchors().size());
}

bool IsCovered(Place place) {
  const auto next = place.block->links().copied_in.upper_bound(place.offset);
  return next != place.block->links().copied_in.end() && next->second->to.Contains(place.offset);
}

// Rows that all lie equally far from their originals were not gathered: they are what is left of a
// copy that was changed in many places, by clipping or masking.
bool KeepsItsPlace(const CopyEdge& edge, size_t anchors) {
  const auto shift = [](const CopyEdge::Match& match) { return match.source - match.destination; };
  const uint64_t middle = shift(edge.matches[edge.matches.size() / 2]);
  const auto alike = static_cast<size_t>(std::ranges::count(edge.matches, middle, shift));
  return alike >= 2 && alike * 4 >= anchors;
}

// Adds the long runs that one block's anchors lie in. If instead many of them are in short rows of
// older blocks, and few are nowhere, returns an edge for each of those blocks.
std::vector<CopyEdge> Explain(MemoryReader& reader, std::span<const Anchor> anchors,
                              uint64_t min_size, AddEdge add) {
  Block& copy = *anchors[0].place.block;
  std::vector<CopyEdge> gathered;
  std::vector<CopyEdge> runs;
  size_t in_rows = 0;
  size_t in_runs = 0;
  size_t in_part = 0;
  size_t repeated = 0;
  for (const Anchor& anchor : anchors) {
    repeated += std::ranges::count(anchor.found, &copy, &Place::block) > 0 ? 1 : 0;
    const auto source = std::ranges::find_if(
        anchor.found, [&](Place place) { return CanBeOriginalOf(*place.block, copy); });
    in_part += source == anchor.found.end() && anchor.found_in_part ? 1 : 0;
    if (source == anchor.found.end() || IsCovered(anchor.place)) continue;
    if (!runs.empty() && runs.back().to.Contains(anchor.place.offset)) {
      ++in_runs;
    } else if (Run run = ExtendMatch(reader, *source, anchor.place, min_size); run.edge) {
      runs.push_back(*std::move(run.edge));
      ++in_runs;
    } else if (run.is_short) {
      ++in_rows;
    } else {
      continue;
    }
    auto edge = std::ranges::find(gathered, source->block, &CopyEdge::source);
    if (edge == gathered.end()) {
      edge = gathered.insert(
          edge, ContentEdge({source->block, source->block->Whole()}, {&copy, copy.Whole()}));
      edge->relation |= recording::kGathered;
    }
    edge->matches.push_back({source->offset, anchor.place.offset});
  }
  const size_t all = anchors.size();
  const size_t found = in_rows + in_runs + in_part;
  uint64_t run_bytes = 0;
  for (const CopyEdge& run : runs) run_bytes += run.Bytes();
  // Rows that repeat are a look-up in a table, such as an embedding, and not a copy of it.
  if (found * 4 < all * 3 || (in_rows + in_runs) * 4 < all || repeated * 16 > all ||
      run_bytes * 2 >= copy.size || !copy.links().copied_in.empty() ||
      std::ranges::any_of(gathered, [&](const CopyEdge& e) { return KeepsItsPlace(e, all); })) {
    for (CopyEdge& run : runs) add(std::move(run));
    return {};
  }
  const uint64_t bytes = found * 20 >= all * 17 ? copy.size : copy.size * found / all;
  for (CopyEdge& edge : gathered) {
    edge.gathered_bytes = bytes * edge.matches.size() / (in_rows + in_runs);
  }
  return gathered;
}

}  // namespace

size_t ScanForAnchors(MemoryReader& reader, const std::vector<Block*>& copies,
                      const std::vector<Block*>& sources, uint64_t min_size, uint64_t finding,
                      AddEdge add) {
  Scanner scanner(reader);
  size_t taken = 0;
  for (; taken < std::min(copies.size(), kMostCopies) && scanner.anchors().size() < kMostAnchors;
       ++taken) {
    scanner.AddAnchors(*copies[taken], AnchorsFor(*copies[taken]), kMostAnchorTries);
  }
  const size_t without_scouts = scanner.anchors().size();
  if (without_scouts == 0) return taken;
  std::vector<Block*> anchored;
  for (const Anchor& anchor : scanner.anchors()) {
    if (anchored.empty() || anchored.back() != anchor.place.block)
      anchored.push_back(anchor.place.block);
  }
  const std::vector<Chunk> chunks =
      ShuffledChunks(reader, sources, std::ranges::max(anchored, {}, &Block::id)->id);
  const uint64_t per_finding = AddScouts(scanner, anchored, chunks.size() * kScanChunk, finding);
  scanner.Scan(chunks, (chunks.size() * kAnchorsOfPatience / per_finding) + 1);
  const std::span anchors = scanner.anchors().first(without_scouts);
  for (Anchor& anchor : anchors) {  // Oldest first.
    std::ranges::sort(anchor.found, {},
                      [](Place place) { return std::pair(place.block->id, place.offset); });
  }

  std::vector<CopyEdge> gathered;
  for (std::span rest = anchors; !rest.empty();) {
    const auto count = std::ranges::count(rest, rest[0].place.block,
                                          [](const Anchor& anchor) { return anchor.place.block; });
    std::ranges::move(Explain(reader, rest.first(count), min_size, add),
                      std::back_inserter(gathered));
    rest = rest.subspan(count);
  }
  // A batch drawn from a data set is no second copy of it; a shuffle or a split of it is.
  absl::flat_hash_map<const Block*, uint64_t> drawn;
  for (const CopyEdge& edge : gathered) drawn[edge.source] += edge.gathered_bytes;
  // A copy's sources are judged together, since a few anchors say little about each.
  absl::flat_hash_map<const Block*, std::pair<uint64_t, uint64_t>> shares;
  for (const CopyEdge& edge : gathered) {
    shares[edge.destination].first += drawn[edge.source];
    shares[edge.destination].second += edge.source->size;
  }
  for (CopyEdge& edge : gathered) {
    const auto [part, whole] = shares[edge.destination];
    if (part * 5 >= whole * 2) add(std::move(edge));
  }
  return taken;
}

}  // namespace whoholds::tracker
