#include "tracker/account/pymalloc_pools.h"

#include <array>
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

}  // namespace

Use EstimateUse(MemoryReader& reader, std::span<const Area> areas) {
  uint64_t pools = 0;
  for (const Area& area : areas) pools += PoolsIn(area.range).size() / kPoolSize;
  // Odd, so that it does not fall into step with the arenas.
  const uint64_t step = (pools / kSampledPools) | 1;
  std::vector<Range> pieces;
  uint64_t skip = step / 2 * kPoolSize;
  for (const auto& [range, is_resident] : areas) {
    const Range whole = PoolsIn(range);
    for (; skip < whole.size(); skip += step * kPoolSize) {
      const Range header = Range::Of(whole.begin + skip, sizeof(PoolHeader));
      if (is_resident ||
          reader.ResidencyOf(header, platform::Residency::Probe::kAnonymous).Covers(header))
        pieces.push_back(header);
    }
    skip -= whole.size();
  }
  std::vector<PoolHeader> headers(pieces.size());
  Use use;
  if (pieces.empty() || !reader.Read(pieces, headers.data())) return use;
  for (const PoolHeader& header : headers) {
    if (!header.IsValid()) continue;
    use.written += step * RoundUp(header.next_offset, kPageSize);
    use.freed += step * SaturatingSub(header.next_offset,
                                      sizeof(PoolHeader) + (header.objects * header.ObjectSize()));
  }
  return use;
}

}  // namespace whoholds::tracker::pymalloc
