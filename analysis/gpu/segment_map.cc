#include "analysis/gpu/segment_map.h"

#include <algorithm>

namespace whoholds::analysis {

using recording::PieceRecord;

uint64_t MappedSegment::Free() const {
  uint64_t used = 0;
  for (const PieceRecord& tensor : tensors) used += tensor.size;
  return SaturatingSub(addresses.size(), used);
}

uint64_t MappedSegment::LargestFree() const {
  uint64_t largest = 0;
  uint64_t at = addresses.begin;
  for (const PieceRecord& tensor : tensors) {
    largest = std::max(largest, SaturatingSub(tensor.address, at));
    at = tensor.address + tensor.size;
  }
  return std::max(largest, SaturatingSub(addresses.end, at));
}

std::vector<MappedSegment> SegmentsAt(std::span<const PieceRecord> pieces, ProgramTime time) {
  std::vector<PieceRecord> there;
  std::ranges::copy_if(pieces, std::back_inserter(there),
                       [&](const PieceRecord& piece) { return piece.WasThereIn(time, time); });
  std::ranges::sort(there, {},
                    [](const PieceRecord& piece) { return std::pair(piece.address, piece.block); });
  std::vector<MappedSegment> segments;
  for (const PieceRecord& piece : there) {
    const Range addresses = Range::Of(piece.address, piece.size);
    MappedSegment* last = segments.empty() ? nullptr : &segments.back();
    if (!piece.IsSegment()) {
      if (last != nullptr && last->addresses.Contains(piece.address))
        last->tensors.push_back(piece);
      continue;
    }
    // A graph's pool is expandable too if the others are, and then a tensor may span its pages.
    const bool goes_on =
        last != nullptr && last->addresses.end == addresses.begin && last->pool == piece.pool &&
        (piece.pool == recording::Pool::kExpandable ||
         (!last->tensors.empty() &&
          last->tensors.back().address + last->tensors.back().size > addresses.begin));
    if (goes_on) {
      last->addresses.end = addresses.end;
    } else {
      segments.push_back({addresses, piece.pool, piece.stack, {}});
    }
  }
  return segments;
}

std::vector<MappedSegment> SegmentsAt(const DeviceMoment& moment) {
  return SegmentsAt(PiecesOf(*moment.image, moment.device), moment.instant.pieces_until);
}

}  // namespace whoholds::analysis
