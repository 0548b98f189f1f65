// Which element of a copy came from which element of its source.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "recording/format/dtype.h"

namespace whoholds::tracker {

using recording::DType;
using Shape = absl::InlinedVector<uint64_t, 4>;

struct Layout {
  struct Dimension {
    uint64_t size = 1;
    uint64_t source_stride = 1;  // In elements.
    uint64_t destination_stride = 1;
  };

  DType source_type = DType::kUnknown;
  DType destination_type = DType::kUnknown;
  absl::InlinedVector<Dimension, 2> dimensions;

  static Layout Cast(DType from, DType to, uint64_t elements) {
    return {from, to, {{.size = elements}}};
  }

  // Puts the destination's fastest dimension first and joins the dimensions that continue each
  // other on both sides. The questions below expect it to have been done.
  void Simplify();

  bool IsCast() const { return source_type != destination_type; }
  // Element i came from element i, and neither side has gaps.
  bool IsLinear() const;
  bool IsReordered() const;
  bool FillsDestination() const { return DestinationBytes() == DestinationSpan(); }

  uint64_t Elements() const;
  uint64_t DestinationBytes() const { return Elements() * SizeOf(destination_type); }
  // Without the elements that a broadcast repeats.
  uint64_t SourceBytes() const;
  // From the first byte to the last.
  uint64_t SourceSpan() const;
  uint64_t DestinationSpan() const;
};

}  // namespace whoholds::tracker
