#include "tracker/copies/content_search.h"

#include <algorithm>

#include "platform/exclusive.h"
#include "tracker/copies/anchor_scan.h"
#include "tracker/copies/byte_check.h"
#include "tracker/copies/ends_index.h"

namespace whoholds::tracker {
namespace {

constexpr Nanoseconds kLookInterval = 20 * kMillisecond;
constexpr Nanoseconds kLongestMatching = 2 * kSecond;  // Signals wait meanwhile.
constexpr uint32_t kLongShotFrom = 2;                  // Misses.
constexpr uint32_t kFreeMisses = 3;
constexpr uint64_t kLargestScan = 8 * kGiB;
constexpr size_t kMostIndexed = 32768;    // The index takes about 150 bytes for each.
constexpr size_t kWorthMeasuring = 8192;  // Blocks, whose search takes over a MiB.

// Pinned buffers are cached, with their last tenant's bytes in them.
bool IsSearchable(const Block& block) {
  return !block.pool && !block.moving && !block.IsArena() && block.memory < Memory::kPinned;
}

bool IsYoung(const Block& block, Nanoseconds horizon) {
  return horizon < FilledAt(block) + kLasting;
}

// A block that is allocated ahead and written later has absent pages until then. A huge page is
// present before all of it is written, so the end must also hold something.
bool IsFilled(Block& block) {
  std::array<char, 1024> end{};
  std::array<char, 1> byte{};
  return ReadResident({&block, SaturatingSub(block.size, end.size())}, end) &&
         end != decltype(end){} &&
         std::ranges::all_of(std::array{1, 4, 8, 12, 15}, [&](uint64_t sixteenths) {
           return ReadResident({&block, block.size / 16 * sixteenths}, byte);
         });
}

bool IsExplained(const Block& block) {
  uint64_t bytes = 0;
  for (const auto& [end, edge] : block.links().copied_in)
    bytes += edge->presumed ? 0 : edge->Bytes();
  return block.changed || !block.links().scattered_in.empty() ||
         bytes >= block.size - (block.size / 8);
}

// Oldest first, as they came.
std::vector<Block*> Largest(const std::vector<Block*>& blocks, size_t count) {
  if (blocks.size() <= count) return blocks;
  std::vector<Block*> largest(count);
  std::ranges::partial_sort_copy(blocks, largest, [](const Block* a, const Block* b) {
    return a->size != b->size ? a->size > b->size : a->id < b->id;
  });
  std::ranges::sort(largest, {}, &Block::id);
  return largest;
}

}  // namespace

void ContentSearch::Add(Block& block) {
  block.searched = Searched::kNever;
  if (context_.can_compare && block.file == nullptr && IsSearchable(block))
    pending_.emplace_hint(pending_.end(), block.id, &block);
}

void ContentSearch::Consider(Occasion occasion, Nanoseconds horizon) {
  if (occasion == Occasion::kRelease && horizon < next_look_) return;
  const Nanoseconds began = context_.clock.Now();
  const Choice choice = Choose(occasion, horizon);
  // Choosing may take a hundredth of the run, but a preempted look must not put off the next.
  const Nanoseconds cost = std::min(context_.clock.Now() - began, pending_.size() * 3000);
  next_look_ = began + std::max(kLookInterval, 100 * cost);
  if (choice.copies.empty()) return;
  const Pause pause(context_.clock);
  const Nanoseconds search_began = platform::Now();
  platform::ShareOwnDescriptors([&] { Search(choice.copies, horizon); });
  if (blocks_.all().size() >= kWorthMeasuring) context_.NoteOwnMemory();
  if (choice.is_long_shot && occasion != Occasion::kRest &&
      std::ranges::none_of(choice.copies, [](const Block* copy) { return IsExplained(*copy); })) {
    long_shot_budget_.Spend(platform::Now() - search_began);
  }
}

ContentSearch::Choice ContentSearch::Choose(Occasion occasion, Nanoseconds horizon) {
  const uint64_t finding = context_.options.min_finding;
  const auto for_each_candidate = [&](auto visit) {
    for (const auto& [id, block] : pending_) {
      const bool young = IsYoung(*block, horizon);
      if (young && (occasion != Occasion::kPeak || block->searched != Searched::kNever)) continue;
      if (IsSearchable(*block) && !IsExplained(*block)) visit(Site(block->stack, young), *block);
    }
  };
  const auto is_promising = [&](Site site, uint64_t bytes) {
    return bytes >= finding && history_[site].misses < kLongShotFrom;
  };
  // One line may allocate from several stacks, so less than a finding is still worth a look.
  const auto is_enough = [&](Site site, uint64_t bytes) {
    return bytes >= finding / (site.second ? 2 : 8);
  };
  absl::flat_hash_map<Site, uint64_t> sums;
  for_each_candidate([&](Site site, const Block& block) { sums[site] += block.size; });
  const bool takes_long_shots = occasion == Occasion::kRest || long_shot_budget_.Available();
  if (!takes_long_shots && std::ranges::none_of(sums, [&](const auto& sum) {
        return is_promising(sum.first, sum.second);
      })) {
    return {};
  }

  absl::flat_hash_map<Site, std::vector<Block*>> groups;
  for_each_candidate([&](Site site, Block& block) {
    if (!is_enough(site, sums[site])) return;
    if (block.searched == Searched::kUnfilled && !IsFilled(block)) {
      sums[site] -= block.size;
    } else {
      groups[site].push_back(&block);
    }
  });
  Choice choice;
  uint64_t bytes = 0;
  for (const auto& [site, blocks] : groups) {
    if (!is_enough(site, sums[site])) continue;
    History& history = history_[site];
    const uint32_t wait = history.misses < kFreeMisses ? 0 : 1U << std::min(history.misses, 16U);
    if (history.skips++ < wait) continue;
    choice.copies.insert(choice.copies.end(), blocks.begin(), blocks.end());
    choice.is_long_shot &= !is_promising(site, sums[site]);
    bytes += sums[site];
  }
  if (bytes < finding / 2 || (choice.is_long_shot && !takes_long_shots)) return {};
  std::ranges::sort(choice.copies, {}, &Block::id);
  return choice;
}

void ContentSearch::Search(const std::vector<Block*>& copies, Nanoseconds horizon) {
  // Asked first, since another thread may finish a block while it is searched for.
  absl::flat_hash_set<const Block*> unfilled;
  for (Block* copy : copies) {
    // A young edge into it is from the staging buffer that is filling it.
    const bool is_staged = std::ranges::any_of(copy->links().copied_in, [&](const auto& in) {
      return horizon < in.second->since + kLasting;
    });
    if (is_staged || (copy->size >= context_.options.min_finding / 8 && !IsFilled(*copy)))
      unfilled.insert(copy);
  }
  std::vector<Block*> sources;
  sources.reserve(blocks_.all().size());
  uint64_t source_bytes = 0;
  for (const auto& [id, block] : blocks_.all()) {
    if (!IsSearchable(*block)) continue;
    sources.push_back(block.get());
    source_bytes += block->size;
  }
  const auto add = [&](CopyEdge edge) { return provenance_.Found(std::move(edge)); };
  const uint64_t min_size = context_.options.min_size;

  if (ends_budget_.Available()) {
    const Pause pause(context_.clock, &ends_budget_);
    const EndsIndex index(Largest(sources, kMostIndexed), min_size);
    const Nanoseconds deadline = platform::Now() + kLongestMatching;
    for (Block* copy : copies) {
      if (platform::Now() < deadline) index.Match(*copy, add);
    }
  }

  std::vector<Block*> rest;
  rest.reserve(copies.size());
  std::ranges::copy_if(copies, std::back_inserter(rest), [](Block* b) { return !IsExplained(*b); });
  std::ranges::sort(rest, std::greater(), &Block::size);
  const bool only_young = std::ranges::all_of(rest, [&](Block* b) { return IsYoung(*b, horizon); });
  Budget& budget = scan_budgets_[only_young ? 1 : 0];
  size_t scanned = 0;
  if (!rest.empty() && budget.Available() && source_bytes <= kLargestScan) {
    const Pause pause(context_.clock, &budget);
    scanned = ScanForAnchors(rest, sources, min_size, add);
  }
  for (const Block* block : std::span(rest).subspan(scanned)) {
    if (!IsYoung(*block, horizon)) context_.writer.header().unsearched_bytes += block->size;
  }

  absl::flat_hash_map<Site, bool> fruitful;
  for (Block* copy : copies) {
    const bool young = IsYoung(*copy, horizon);
    if (!young && unfilled.contains(copy)) {
      copy->searched = Searched::kUnfilled;
      continue;
    }
    fruitful[{copy->stack, young}] |= IsExplained(*copy);
    copy->searched = young ? Searched::kYoung : Searched::kDone;
    if (!young) pending_.erase(copy->id);
  }
  for (const auto& [key, found] : fruitful) {
    History& history = history_[key];
    history = {.misses = found ? 0 : history.misses + 1};
  }
}

uint64_t ContentSearch::UndecidedBytes(Nanoseconds now) const {
  uint64_t bytes = 0;
  for (const auto& [id, block] : pending_) {
    if (block->searched == Searched::kNever && IsYoung(*block, now) && !IsExplained(*block)) {
      bytes += block->size;
    }
  }
  return bytes;
}

}  // namespace whoholds::tracker
