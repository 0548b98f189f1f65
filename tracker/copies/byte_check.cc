#include "tracker/copies/byte_check.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "platform/compare_in_place.h"
#include "tracker/copies/casts.h"

namespace whoholds::tracker {
namespace {

using platform::Residency;

constexpr uint64_t kWindow = 256;
constexpr uint64_t kChunk = 128 * kKiB;
constexpr uint64_t kTileSide = 128;  // In elements.
// Reading so many bytes that are not wanted is cheaper than starting another piece.
constexpr uint64_t kLongestGap = 256;

using Extent = std::array<uint64_t, 2>;

uint64_t SampleCount(uint64_t bytes) { return std::clamp<uint64_t>(bytes / (256 * kKiB), 8, 64); }

bool IsAllZeros(std::string_view bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

// One side of an edge: gathers the ranges to read, and reads them in one call.
class Side {
 public:
  Side(MemoryReader& reader, const Block& block, Range offsets, bool was_copied)
      : reader_(reader), block_(block), start_(block.address + offsets.begin) {
    // A copy touches both sides. Where the system cannot tell pages apart, that has to do.
    if (was_copied && !platform::CanTellPages()) return;
    if (!block.IsOnDevice() && block.memory != Memory::kPinned)
      pages_ = reader.ResidencyOf(block, offsets);
  }

  bool IsKnown() const { return (!pages_ || pages_->known()) && !refused_; }
  double Share() const { return pages_ ? pages_->Share() : 1; }
  const std::string& bytes() const { return bytes_; }

  bool Has(Range part) const { return !pages_ || pages_->Covers(part.Rebase(0, start_)); }

  void Want(Range part) {
    part = part.Rebase(0, start_);
    if (!wanted_.empty() && wanted_.back().end == part.begin) {
      wanted_.back().end = part.end;
    } else {
      wanted_.push_back(part);
    }
  }

  // `steps` are the bytes between neighbours along each side of the tile. Returns those that they
  // will have in what is read, or nothing if a part is not resident.
  std::optional<Extent> WantTile(uint64_t first, Extent extent, Extent steps, uint64_t size) {
    const size_t inner = extent[1] > 1 && (extent[0] == 1 || steps[1] < steps[0]) ? 1 : 0;
    const size_t outer = 1 - inner;
    const bool has_runs = steps[inner] <= size + kLongestGap;
    const uint64_t run = has_runs ? ((extent[inner] - 1) * steps[inner]) + size : size;
    const bool is_one_piece = has_runs && steps[outer] <= run + kLongestGap;
    const uint64_t piece = is_one_piece ? ((extent[outer] - 1) * steps[outer]) + run : run;
    for (uint64_t row = 0; row < (is_one_piece ? 1 : extent[outer]); ++row) {
      for (uint64_t i = 0; i < (has_runs ? 1 : extent[inner]); ++i) {
        const Range part = Range::Of(first + (row * steps[outer]) + (i * steps[inner]), piece);
        if (!Has(part)) return std::nullopt;
        Want(part);
      }
    }
    if (!is_one_piece) steps[outer] = has_runs ? run : size * extent[inner];
    if (!has_runs) steps[inner] = size;
    return steps;
  }

  bool Read() {
    uint64_t size = 0;
    for (const Range part : wanted_) size += part.size();
    bytes_.resize(size);
    const bool read =
        !refused_ && (wanted_.empty() || reader_.Read(block_, wanted_, bytes_.data()));
    refused_ = !read && block_.IsOnDevice();
    wanted_.clear();
    return read;
  }

 private:
  MemoryReader& reader_;
  const Block& block_;
  bool refused_ = false;
  uint64_t start_;
  std::optional<Residency> pages_;  // Empty where all are always resident.
  std::vector<Range> wanted_;
  std::string bytes_;
};

class Comparer {
 public:
  Comparer(MemoryReader& reader, const CopyEdge& edge)
      : reader_(reader),
        edge_(edge),
        source_(reader, *edge.source, edge.from, !edge.presumed),
        copy_(reader, *edge.destination, edge.to, !edge.presumed),
        dice_(edge.id) {}

  Comparison Run(Depth depth) {
    if (!CanRead()) return {};
    if (!edge_.matches.empty()) {
      Matches();
    } else if (edge_.layout) {
      Tiles(*edge_.layout, depth);
    } else {
      Windows(depth);
    }
    if (different_) return {.verdict = Verdict::kDifferent, .sampling_missed_it = passed_sample_};
    if (!CanRead()) return {};
    // Making the copy brought all of the source's pages in.
    const bool was_whole =
        edge_.source->IsReclaimable() && !edge_.presumed && source_.Share() >= 0.25;
    double share = std::min(was_whole ? 1 : source_.Share(), copy_.Share());
    if (only_zeros_ && edge_.source->memory == Memory::kPrivate) {
      // Reading untouched memory maps the kernel's one page of zeros, which costs nothing.
      const Residency own =
          reader_.ResidencyOf(edge_.source->AddressesOf(edge_.from), Residency::Probe::kExclusive);
      share = std::min(share, own.Share());
    }
    if (!compared_ || share == 0) return {Verdict::kAbsent};
    return {Verdict::kEqual, static_cast<uint64_t>(static_cast<double>(edge_.Bytes()) * share)};
  }

 private:
  bool CanRead() const { return source_.IsKnown() && copy_.IsKnown(); }
  bool IsOver() const { return different_ || !CanRead(); }

  void Want(Range from, Range to) {
    if (!source_.Has(from) || !copy_.Has(to)) return;
    source_.Want(from);
    copy_.Want(to);
  }

  // False if there is nothing to compare.
  bool Read() {
    const bool has_source = source_.Read();
    if (!copy_.Read() || !has_source || copy_.bytes().empty()) return false;
    compared_ = true;
    only_zeros_ = only_zeros_ && IsAllZeros(source_.bytes());
    return true;
  }

  void CompareWanted() { different_ = Read() && source_.bytes() != copy_.bytes(); }

  void Matches() {
    for (const auto& match : edge_.matches) {
      Want(Range::Of(match.source - edge_.from.begin, CopyEdge::kMatchSize),
           Range::Of(match.destination - edge_.to.begin, CopyEdge::kMatchSize));
    }
    CompareWanted();
  }

  void Windows(Depth depth) {
    const Range whole{0, edge_.to.size()};
    const auto want = [&](uint64_t at, uint64_t size) {
      const Range window = whole.Clip(Range::Of(at, size));
      if (!window.empty()) Want(window, window);
    };
    // The two ends are where programs most often write.
    want(0, kWindow);
    const uint64_t step = std::max(whole.end / SampleCount(whole.end), kWindow);
    for (uint64_t at = 0; at < whole.end; at += step) want(at + dice_.Below(step), kWindow);
    want(SaturatingSub(whole.end, kWindow), kWindow);
    CompareWanted();
    passed_sample_ = !different_;
    if (depth == Depth::kInPlace && !IsOver() && CompareInPlace()) return;
    for (uint64_t at = 0; depth != Depth::kSample && at < whole.end && !IsOver(); at += kChunk) {
      for (uint64_t page = at; page < at + kChunk; page += kSmallestPage) want(page, kSmallestPage);
      CompareWanted();
    }
  }

  // False if it could not be done so. Zeros need the slower way, since they may take no memory.
  bool CompareInPlace() {
    const uint64_t size = edge_.to.size();
    if (size < platform::kWorthComparingInPlace || edge_.InvolvesDevice() || only_zeros_ ||
        source_.Share() < 1 || copy_.Share() < 1) {
      return false;
    }
    const auto equal = platform::AreEqualInPlace(edge_.source->address + edge_.from.begin,
                                                 edge_.destination->address + edge_.to.begin, size);
    different_ = equal == false;
    return equal.has_value();
  }

  // A tile spans the dimension along which the copy is densest and the one along which the source
  // is, so that both sides are read in runs.
  void Tiles(Layout layout, Depth depth) {
    auto& dimensions = layout.dimensions;
    std::ranges::sort(dimensions, {}, &Layout::Dimension::destination_stride);
    if (dimensions.size() == 1) dimensions.push_back({.size = 1});
    std::iter_swap(dimensions.begin() + 1,
                   std::ranges::min_element(dimensions.begin() + 1, dimensions.end(), {},
                                            &Layout::Dimension::source_stride));
    const bool is_transposed =
        dimensions[1].size > 1 && dimensions[1].source_stride < dimensions[0].source_stride;
    Shape index(dimensions.size());
    const uint64_t samples = SampleCount(layout.DestinationBytes());
    Extent extent = is_transposed ? Extent{4, 4} : Extent{32, 1};
    for (uint64_t sample = 0; sample < samples && !IsOver(); ++sample) {
      for (size_t i = 0; i < index.size(); ++i) {
        const uint64_t last = SaturatingSub(dimensions[i].size, i < 2 ? extent[i] : 1);
        index[i] = sample < 2 ? sample * last : dice_.Below(last + 1);
      }
      Tile(layout, index, extent);
    }
    passed_sample_ = !different_;
    if (depth == Depth::kSample) return;
    extent[1] = is_transposed ? std::min(dimensions[1].size, kTileSide) : 1;
    extent[0] = std::min(dimensions[0].size, kTileSide * kTileSide / extent[1]);
    extent[1] = kTileSide * kTileSide / extent[0];
    std::ranges::fill(index, 0);
    for (size_t i = 0; i < index.size() && !IsOver();) {
      Tile(layout, index, extent);
      for (i = 0; i < index.size(); index[i++] = 0) {
        index[i] += i < 2 ? extent[i] : 1;
        if (index[i] < dimensions[i].size) break;
      }
    }
  }

  void Tile(const Layout& layout, const Shape& index, Extent extent) {
    const auto& dimensions = layout.dimensions;
    for (const size_t i : {0, 1}) extent[i] = std::min(extent[i], dimensions[i].size - index[i]);
    const auto want = [&](Side& side, uint64_t Layout::Dimension::* stride, recording::DType type) {
      const uint64_t size = SizeOf(type);
      uint64_t first = 0;
      for (size_t i = 0; i < index.size(); ++i) first += index[i] * (dimensions[i].*stride);
      return side.WantTile(first * size, extent,
                           {dimensions[0].*stride * size, dimensions[1].*stride * size}, size);
    };
    const auto from = want(source_, &Layout::Dimension::source_stride, layout.source_type);
    const auto to = want(copy_, &Layout::Dimension::destination_stride, layout.destination_type);
    if (!Read() || !from || !to) return;
    const size_t along = extent[0] >= extent[1] ? 0 : 1;
    for (uint64_t row = 0; row < extent[1 - along] && !different_; ++row) {
      different_ = !AreCastsOf(
          {layout.source_type, &source_.bytes()[row * (*from)[1 - along]], (*from)[along]},
          {layout.destination_type, &copy_.bytes()[row * (*to)[1 - along]], (*to)[along]},
          extent[along]);
    }
  }

  MemoryReader& reader_;
  const CopyEdge& edge_;
  Side source_;
  Side copy_;
  Dice dice_;
  bool compared_ = false;
  bool different_ = false;
  bool passed_sample_ = false;
  bool only_zeros_ = true;
};

}  // namespace

Comparison Compare(MemoryReader& reader, const CopyEdge& edge, Depth depth) {
  if (edge.source->moving || edge.destination->moving || edge.source->pool ||
      edge.destination->pool) {
    return {Verdict::kAbsent};
  }
  return Comparer(reader, edge).Run(depth);
}

}  // namespace whoholds::tracker
