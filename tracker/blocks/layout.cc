#include "tracker/blocks/layout.h"

#include <algorithm>

namespace whoholds::tracker {
namespace {

uint64_t Span(const Layout& layout, uint64_t Layout::Dimension::* stride, DType type) {
  uint64_t last = 0;
  for (const auto& dimension : layout.dimensions) last += (dimension.size - 1) * dimension.*stride;
  return (last + 1) * SizeOf(type);
}

}  // namespace

void Layout::Simplify() {
  auto all = std::move(dimensions);
  std::ranges::sort(all, {}, &Dimension::destination_stride);
  dimensions.clear();
  for (const Dimension& next : all) {
    if (next.size == 1) continue;
    Dimension* last = dimensions.empty() ? nullptr : &dimensions.back();
    if (last != nullptr && next.source_stride == last->source_stride * last->size &&
        next.destination_stride == last->destination_stride * last->size) {
      last->size *= next.size;
    } else {
      dimensions.push_back(next);
    }
  }
  if (dimensions.empty()) dimensions.emplace_back();
}

bool Layout::IsLinear() const {
  return dimensions.size() == 1 && dimensions[0].source_stride == 1 &&
         dimensions[0].destination_stride == 1;
}

bool Layout::IsReordered() const {
  uint64_t previous = 0;
  for (const Dimension& dimension : dimensions) {
    if (dimension.source_stride == 0) continue;
    if (dimension.source_stride < previous) return true;
    previous = dimension.source_stride;
  }
  return false;
}

uint64_t Layout::Elements() const {
  uint64_t count = 1;
  for (const Dimension& dimension : dimensions) count *= dimension.size;
  return count;
}

uint64_t Layout::SourceBytes() const {
  uint64_t bytes = SizeOf(source_type);
  for (const Dimension& dimension : dimensions) {
    if (dimension.source_stride != 0) bytes *= dimension.size;
  }
  return std::min(bytes, SourceSpan());
}

uint64_t Layout::SourceSpan() const { return Span(*this, &Dimension::source_stride, source_type); }

uint64_t Layout::DestinationSpan() const {
  return Span(*this, &Dimension::destination_stride, destination_type);
}

}  // namespace whoholds::tracker
