#include "tracker/account/pymalloc_pools.h"

#include <array>
#include <optional>
#include <vector>

namespace whoholds::tracker::pymalloc {
namespace {

constexpr uint64_t kSampledPools = 400;

// The same from CPython 3.10 on. Its last fields follow from each other, so no other memory, and no
// pool of another layout, passes for one.
struct PoolHeader {
  uint32_t objects;
  uint32_t padding;
  std::array<uint64_t, 3> links;
  uint32_t arena;
  uint32_t size_class;
  uint32_t next_offset;
  uint32_t last_offset;

  uint64_t ObjectSize() const { return (uint64_t{size_class} + 1) * 16; }
  bool IsValid() const {
    return size_class < 32 && last_offset == kPoolSize - ObjectSize() && next_offset <= kPoolSize &&
           objects * ObjectSize() < next_offset;
  }
};
static_assert(sizeof(PoolHeader) == 48);

Range PoolsIn(Range range) {
  return {RoundUp(range.begin, kPoolSize), RoundDown(range.end, kPoolSize)};
}

// Calls `visit(address, header, pools)` for each sampled pool, which stands for so many.
template <typename Visit>
void ForSampledPools(MemoryReader& reader, std::span<const Area> areas, Visit visit) {
  uint64_t pools = 0;
  for (const Area& area : areas) pools += PoolsIn(area.range).size() / kPoolSize;
  // Odd, so that it does not fall into step with the arenas.
  const uint64_t step = (pools / kSampledPools) | 1;
  std::vector<Range> pieces;
  uint64_t skip = step / 2 * kPoolSize;
  for (const auto& [range, is_resident] : areas) {
    const Range whole = PoolsIn(range);
    std::optional<platform::Residency> pages;
    if (!is_resident && skip < whole.size())
      pages = reader.ResidencyOf(whole, platform::Residency::Probe::kAnonymous);
    for (; skip < whole.size(); skip += step * kPoolSize) {
      const Range header = Range::Of(whole.begin + skip, sizeof(PoolHeader));
      if (!pages || pages->Covers(header)) pieces.push_back(header);
    }
    skip -= whole.size();
  }
  std::vector<PoolHeader> headers(pieces.size());
  if (pieces.empty() || !reader.Read(pieces, headers.data())) return;
  for (size_t i = 0; i < headers.size(); ++i) {
    if (headers[i].IsValid()) visit(pieces[i].begin, headers[i], step);
  }
}

}  // namespace

Use EstimateUse(MemoryReader& reader, std::span<const Area> areas) {
  Use use;
  ForSampledPools(reader, areas, [&](uint64_t, const PoolHeader& header, uint64_t pools) {
    use.written += pools * std::min(RoundUp(header.next_offset, PageSize()), kPoolSize);
    use.freed += pools * SaturatingSub(header.next_offset,
                                       sizeof(PoolHeader) + (header.objects * header.ObjectSize()));
  });
  return use;
}

std::vector<Slot> SampleSlots(MemoryReader& reader, std::span<const Area> areas) {
  std::vector<Slot> slots;
  ForSampledPools(reader, areas, [&](uint64_t pool, const PoolHeader& header, uint64_t pools) {
    const uint64_t used = SaturatingSub(header.next_offset, sizeof(PoolHeader));
    if (header.objects == 0 || used < header.ObjectSize()) return;
    const uint64_t index = slots.size() % (used / header.ObjectSize());
    slots.push_back({pool + sizeof(PoolHeader) + (index * header.ObjectSize()), pools * used});
  });
  return slots;
}

}  // namespace whoholds::tracker::pymalloc
