#include "analysis/gpu/fragmentation.h"

#include <algorithm>
#include <map>

#include "analysis/gpu/expandable.h"
#include "analysis/gpu/segment_map.h"
#include "analysis/tables/holders.h"

namespace whoholds::analysis {
namespace {

using recording::PieceRecord;

constexpr size_t kMostPins = 6;
constexpr size_t kMostDrawnSegments = 40;
constexpr uint64_t kNarrowestGap = 256;  // A share of its segment. Less cannot be drawn.

struct PinOfLine {
  Fragmentation::Pin pin;
  std::pair<uint64_t, const PieceRecord*> worst;  // With the bytes that it keeps.
};

const PieceRecord& LongestLived(const MappedSegment& segment) {
  return *std::ranges::max_element(segment.tensors, {}, [](const PieceRecord& tensor) {
    return std::pair(tensor.died.IsSet() ? tensor.died : ProgramTime::Max(), ~tensor.born.count());
  });
}

Fragmentation::Segment Drawn(Run& run, const Recording& image, const MappedSegment& segment,
                             const std::map<LineKey, size_t>& pins) {
  Fragmentation::Segment drawn{segment.addresses.size(), segment.Free(), {}};
  for (const PieceRecord& tensor : segment.tensors) {
    const auto found = pins.find(run.LineOf({&image, tensor.stack}).Key());
    const auto pin = found != pins.end() ? std::optional(found->second) : std::nullopt;
    const uint64_t offset = tensor.address - segment.addresses.begin;
    const uint64_t least = drawn.bytes / kNarrowestGap;
    auto* last = drawn.tensors.empty() ? nullptr : &drawn.tensors.back();
    if (last != nullptr && offset < last->offset + last->bytes + least &&
        (last->pin == pin || last->bytes + tensor.size < least)) {
      last->bytes = offset + tensor.size - last->offset;
    } else {
      drawn.tensors.push_back({offset, tensor.size, pin});
    }
  }
  return drawn;
}

}  // namespace

std::optional<Fragmentation> FragmentationAt(Run& run, const DeviceMoment& moment) {
  const Recording& image = *moment.image;
  std::vector<MappedSegment> segments = SegmentsAt(moment);
  std::erase_if(segments, [](const MappedSegment& segment) {
    return segment.pool != recording::Pool::kCache && segment.pool != recording::Pool::kExpandable;
  });
  if (segments.empty()) return std::nullopt;
  std::ranges::stable_sort(segments, std::greater(), &MappedSegment::Free);
  Fragmentation out{.segment_count = segments.size()};
  std::map<LineKey, PinOfLine> lines;
  for (const MappedSegment& segment : segments) {
    const uint64_t free = segment.Free();
    out.free += free;
    out.largest_free = std::max(out.largest_free, segment.LargestFree());
    if (free == 0 || segment.tensors.empty()) continue;
    out.split_up += free;
    // Free pages of an expandable segment can go back whatever lies beside them.
    if (segment.pool == recording::Pool::kExpandable) continue;
    const PieceRecord& keeper = LongestLived(segment);
    const LineKey key = run.LineOf({&image, keeper.stack}).Key();
    PinOfLine& line = lines[key];
    line.pin.keeps += free;
    ++line.pin.segments;
    for (const PieceRecord& tensor : segment.tensors)
      line.pin.bytes += run.LineOf({&image, tensor.stack}).Key() == key ? tensor.size : 0;
    if (free > line.worst.first) line.worst = {free, &keeper};
  }
  std::multimap<uint64_t, LineKey, std::greater<>> largest;
  for (const auto& [key, line] : lines) largest.emplace(line.pin.keeps, key);
  std::map<LineKey, size_t> indices;
  for (const auto& [keeps, key] : largest) {
    if (out.pins.size() == kMostPins) break;
    indices[key] = out.pins.size();
    const PieceRecord& keeper = *lines[key].worst.second;
    Fragmentation::Pin& pin = out.pins.emplace_back(lines[key].pin);
    pin.site = run.SiteOf({&image, keeper.stack}, SiteRole::kPinning);
    pin.holders = HoldersNear(run, image, keeper.stack,
                              moment.seen.value_or(moment.instant.pieces_until), keeper.block);
  }
  for (const MappedSegment& segment : segments) {
    if (out.segments.size() == kMostDrawnSegments || segment.Free() == 0) break;
    out.segments.push_back(Drawn(run, image, segment, indices));
  }
  return out;
}

uint64_t FixedSegmentBytes(const DeviceMoment& moment) {
  uint64_t bytes = 0;
  for (const MappedSegment& segment : SegmentsAt(moment))
    bytes += segment.pool == recording::Pool::kCache ? segment.addresses.size() : 0;
  return bytes;
}

std::optional<Fragmentation> FragmentationAtPeak(Run& run, const Recording& image,
                                                 const recording::DeviceRecord& record) {
  const DeviceMoment peak = DeviceMoment::AtPeak(image, record);
  std::optional<Fragmentation> out = FragmentationAt(run, peak);
  const uint64_t fixed = FixedSegmentBytes(peak);
  if (!out || fixed == 0) return out;
  const auto pages = ReplayAsExpandable(PiecesOf(image, record.device), ProgramTime::Max(), 0);
  if (!pages) return out;
  // The recording may lack the pieces of the time when most was in use.
  uint64_t most_in_use = 0;
  for (const auto& [highs, tail] : image.All<recording::DeviceHighsRecord>()) {
    if (highs.device == record.device)
      most_in_use =
          std::ranges::max(highs.highs.samples, {}, &recording::HighSample::resident).resident;
  }
  out->expandable_saves =
      std::min(SaturatingSub(fixed, pages->most_mapped), SaturatingSub(peak.total, most_in_use));
  return out;
}

}  // namespace whoholds::analysis
