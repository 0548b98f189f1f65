#include "analysis/gpu/expandable.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

// A few seconds' work. No real run comes near it.
constexpr uint64_t kMostPageVisits = 50'000'000;

class ExpandableRange {
 public:
  explicit ExpandableRange(uint64_t page) : page_(page) {}

  Range Take(uint64_t size) {
    uint64_t begin = end_;
    if (const auto gap = by_size_.lower_bound({size, 0}); gap != by_size_.end()) {
      const Range whole = Range::Of(gap->second, gap->first);
      RemoveGap(whole);
      begin = whole.begin;
      AddGap({begin + size, whole.end});
    } else {
      end_ += size;
    }
    Touch(Range::Of(begin, size), 1);
    return Range::Of(begin, size);
  }

  void Give(Range range) {
    Touch(range, -1);
    if (const auto next = gaps_.find(range.end); next != gaps_.end()) {
      range.end = next->second;
      RemoveGap({next->first, next->second});
    }
    if (const auto after = gaps_.lower_bound(range.begin);
        after != gaps_.begin() && std::prev(after)->second == range.begin) {
      const Range before{std::prev(after)->first, range.begin};
      RemoveGap(before);
      range.begin = before.begin;
    }
    if (range.end == end_) {
      end_ = range.begin;
    } else {
      AddGap(range);
    }
  }

  void UnmapFreePages() {
    if (users_.size() == pages_in_use_) return;
    visits_ += users_.size();
    absl::erase_if(users_, [](const auto& page) { return page.second == 0; });
  }

  uint64_t mapped() const { return users_.size() * page_; }
  uint64_t in_use() const { return pages_in_use_ * page_; }
  uint64_t visits() const { return visits_; }

 private:
  void AddGap(Range gap) {
    if (gap.empty()) return;
    gaps_[gap.begin] = gap.end;
    by_size_.emplace(gap.size(), gap.begin);
  }
  void RemoveGap(Range gap) {
    gaps_.erase(gap.begin);
    by_size_.erase({gap.size(), gap.begin});
  }
  void Touch(Range range, int change) {
    for (uint64_t page = range.begin / page_; page * page_ < range.end; ++page, ++visits_) {
      int& users = users_[page];
      pages_in_use_ -= users > 0 ? 1 : 0;
      users += change;
      pages_in_use_ += users > 0 ? 1 : 0;
    }
  }

  uint64_t page_;
  uint64_t end_ = 0;
  std::map<uint64_t, uint64_t> gaps_;  // From begin to end.
  std::set<std::pair<uint64_t, uint64_t>> by_size_;
  absl::flat_hash_map<uint64_t, int> users_;  // Of each mapped page.
  uint64_t pages_in_use_ = 0;
  uint64_t visits_ = 0;
};

}  // namespace

std::optional<ExpandablePages> ReplayAsExpandable(std::span<const recording::PieceRecord> pieces,
                                                  ProgramTime until, uint64_t request) {
  std::vector<std::pair<ProgramTime, size_t>> events;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const recording::PieceRecord& piece = pieces[i];
    if (piece.pool != recording::Pool::kCache || piece.born > until) continue;
    if (!piece.IsSegment()) events.emplace_back(piece.born, i);
    if (piece.died.IsSet() && piece.died <= until) events.emplace_back(piece.died, i);
  }
  std::ranges::sort(events);
  ExpandableRange small(known::kTorchSmallSegment);
  ExpandableRange large(known::kTorchMediumSegment);
  const auto range_for = [&](uint64_t size) -> ExpandableRange& {
    return size <= known::kTorchLargestSmallTensor ? small : large;
  };
  std::vector<Range> places(pieces.size());
  ExpandablePages pages;
  for (const auto& [time, index] : events) {
    const recording::PieceRecord& piece = pieces[index];
    if (piece.IsSegment()) {
      small.UnmapFreePages();
      large.UnmapFreePages();
    } else if (time == piece.born) {
      places[index] = range_for(piece.size).Take(piece.size);
    } else {
      range_for(piece.size).Give(places[index]);
    }
    pages.most_mapped = std::max(pages.most_mapped, small.mapped() + large.mapped());
    if (small.visits() + large.visits() > kMostPageVisits) return std::nullopt;
  }
  pages.in_use = small.in_use() + large.in_use();
  if (request / known::kTorchMediumSegment > kMostPageVisits / 64) return std::nullopt;
  if (request > 0) range_for(request).Take(request);
  pages.with_request = small.in_use() + large.in_use();
  return pages;
}

}  // namespace whoholds::analysis
