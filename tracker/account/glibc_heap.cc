#include "tracker/account/glibc_heap.h"

#include <array>
#include <vector>

namespace whoholds::tracker::glibc {
namespace {

// A chunk begins with two words. The second is its size, with flags in the lowest bits.
constexpr uint64_t kChunkHeader = 16;
constexpr uint64_t kPreviousInUse = 1;
constexpr uint64_t kIsMapped = 2;
constexpr uint64_t kChunkFlags = 7;

struct HeapHeader {
  uint64_t arena;  // Just after the header of the arena's first heap.
  uint64_t previous;
  uint64_t size;
  uint64_t writable_size;
};

template <typename T>
std::optional<T> ReadIfResident(MemoryReader& reader, uint64_t address) {
  T value{};
  const Range bytes = Range::Of(address, sizeof value);
  const bool is_read =
      reader.ResidencyOf(bytes, platform::Residency::Probe::kAnonymous).Covers(bytes) &&
      reader.Read({&bytes, 1}, &value);
  return is_read ? std::optional(value) : std::nullopt;
}

std::optional<HeapHeader> ReadHeapHeader(MemoryReader& reader, uint64_t address) {
  const auto header =
      address % kThreadHeapSize == 0 ? ReadIfResident<HeapHeader>(reader, address) : std::nullopt;
  const bool fits = header &&
                    Range{sizeof(HeapHeader), 128}.Contains(header->arena % kThreadHeapSize) &&
                    header->previous % kThreadHeapSize == 0 && header->size % PageSize() == 0 &&
                    header->size > 0 && header->size <= header->writable_size &&
                    header->writable_size <= kThreadHeapSize;
  return fits ? header : std::nullopt;
}

class ChunkReader {
 public:
  ChunkReader(MemoryReader& reader, Range heap)
      : reader_(reader),
        heap_(heap),
        pages_(reader.ResidencyOf(heap, platform::Residency::Probe::kAnonymous)) {}

  // With its flags. Among small chunks it pays to read ahead.
  std::optional<uint64_t> SizeAt(uint64_t chunk, bool reads_ahead) {
    const Range word = Range::Of(chunk + 8, 8);
    if (!window_.Contains(word)) {
      const Range most = heap_.Clip(Range::Of(word.begin, reads_ahead ? words_.size() * 8 : 256));
      window_ = {word.begin, word.begin};
      while (window_.end < most.end && pages_.Covers(Range::Of(window_.end, 8)))
        window_.end = std::min(RoundUp(window_.end + 1, PageSize()), most.end);
      if (window_.empty() || !reader_.Read({&window_, 1}, words_.data())) {
        window_ = {};
        return std::nullopt;
      }
    }
    return words_[(word.begin - window_.begin) / 8];
  }

  std::optional<uint64_t> Sum(uint64_t first, absl::FunctionRef<uint64_t(Range)> count) {
    uint64_t sum = 0;
    Range previous;
    for (uint64_t at = first; at + kChunkHeader <= heap_.end; at = previous.end) {
      const auto word = SizeAt(at, previous.size() < 2 * kKiB);
      const uint64_t size = word.value_or(0) & ~kChunkFlags;
      if (!word || (*word & kIsMapped) != 0 || size % 16 != 0 || size > heap_.end - at)
        return std::nullopt;
      if ((*word & kPreviousInUse) != 0) {
        sum += previous.empty() ? 0 : count(previous);
      } else if (at == first) {
        return std::nullopt;
      }
      // A heap that the arena has left behind ends in a header without a size.
      if (size == 0) return at + kChunkHeader == heap_.end ? std::optional(sum) : std::nullopt;
      previous = Range::Of(at, size);
    }
    return sum;  // The last chunk is the free top.
  }

 private:
  MemoryReader& reader_;
  Range heap_;
  platform::Residency pages_;
  Range window_;
  std::vector<uint64_t> words_ = std::vector<uint64_t>(8192);
};

}  // namespace

std::optional<uint64_t> ArenaOfThreadHeap(MemoryReader& reader, uint64_t address) {
  const std::optional<HeapHeader> header = ReadHeapHeader(reader, address);
  return header ? std::optional(header->arena) : std::nullopt;
}

uint64_t MappedChunkAt(MemoryReader& reader, uint64_t address) {
  const auto words = ReadIfResident<std::array<uint64_t, 2>>(reader, address);
  const bool fits = words && (*words)[0] == 0 && (*words)[1] % PageSize() == kIsMapped;
  return fits ? (*words)[1] - kIsMapped : 0;
}

std::optional<uint64_t> SumOfUsedChunks(MemoryReader& reader, Range heap,
                                        absl::FunctionRef<uint64_t(Range)> count) {
  const std::optional<HeapHeader> header = ReadHeapHeader(reader, heap.begin);
  if (!header) return ChunkReader(reader, heap).Sum(heap.begin, count);
  ChunkReader chunks(reader, Range::Of(heap.begin, header->size));
  const uint64_t after_header = heap.begin + (header->arena % kThreadHeapSize);
  if (after_header != header->arena) return chunks.Sum(after_header, count);
  // The arena's own state comes first, and its size depends on the version. It is mostly pointers,
  // and none of its words starts a chain that ends where the heap does.
  for (uint64_t at = after_header; at < heap.begin + kSmallestPage; at += 16) {
    if (const auto sum = chunks.Sum(at, count)) return sum;
  }
  return std::nullopt;
}

}  // namespace whoholds::tracker::glibc
