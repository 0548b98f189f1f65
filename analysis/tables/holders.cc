#include "analysis/tables/holders.h"

#include <algorithm>
#include <map>

#include "analysis/account/process_rows.h"
#include "analysis/heap/dominators.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/heap/rings.h"
#include "analysis/heap/roles.h"
#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostRows = 15;
constexpr size_t kMostSites = 3;
constexpr size_t kMostPaths = 4;

struct HolderRow {
  Holder holder;
  const HeldBlock* largest = nullptr;
  std::map<recording::StackId, uint64_t> stacks;
};

std::vector<HolderRow> RowsOfBlocks(Run& run, const Recording& image, const Heap& heap) {
  std::map<std::pair<std::string, int>, HolderRow> by_key;
  for (const HeldBlock& block : heap.blocks()) {
    const Path path = heap.PathTo(block.node);
    const HolderRole role =
        heap.IsAlive(block.node) ? RoleOf(heap, path) : HolderRole::kUnreachable;
    const std::string key = RowKey(heap, path, role);
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      if (block.resident[kind] == 0) continue;
      HolderRow& row = by_key[{key, kind}];
      row.holder.bytes += block.resident[kind];
      ++row.holder.count;
      row.holder.role = role;
      row.holder.memory = static_cast<recording::Memory>(kind);
      row.stacks[block.stack] += block.resident[kind];
      if (row.largest == nullptr || block.size > row.largest->size) row.largest = &block;
    }
  }
  std::multimap<uint64_t, HolderRow*, std::greater<>> largest;
  for (auto& [key, row] : by_key) largest.emplace(row.holder.bytes, &row);

  const Dominators dominators(heap);
  std::vector<HolderRow> rows;
  for (const auto& [bytes, row] : largest) {
    if (rows.size() == kMostRows) break;
    std::multimap<uint64_t, recording::StackId, std::greater<>> stacks;
    for (const auto& [stack, held] : row->stacks) stacks.emplace(held, stack);
    for (const auto& [share, stack] : stacks) {
      if (row->holder.sites.size() < kMostSites)
        run.AddSite(row->holder.sites, {&image, stack}, SiteRole::kAllocated);
    }
    if (const Path path = heap.PathTo(row->largest->node); !path.empty()) {
      row->holder.holders = {PathText(heap, path)};
      row->holder.freed_by_dropping = dominators.FreedByDropping(*path[0]);
    }
    rows.push_back(std::move(*row));
  }
  return rows;
}

// The snapshot with the highest score, or a later one that is alike and no less whole.
template <typename Score>
const Heap* BestHeap(Run& run, const Recording& image, Score score) {
  const Heap* best = nullptr;
  uint64_t most = 1;
  for (const Heap& heap : run.HeapsOf(image)) {
    if (heap.record().moment == Moment::kCollection) continue;
    uint64_t total = 0;
    for (const HeldBlock& block : heap.blocks()) total += score(heap, block);
    const uint64_t margin = policy::kAlikeSnapshots.Of(most);
    const bool says_less =
        best != nullptr && heap.record().cut_short != 0 && best->record().cut_short == 0;
    if (says_less ? total > most + margin : total >= most - margin) best = &heap;
    most = std::max(most, total);
  }
  return best;
}

}  // namespace

std::vector<Holder> HoldersAtPeak(Run& run, const Recording& image) {
  std::vector<Holder> rows = HostHoldersAtPeak(run, image, kMostRows);
  std::ranges::stable_sort(rows, std::greater(), &Holder::bytes);
  std::erase_if(rows, [&](const Holder& row) { return row.bytes < image.header.min_size; });
  rows.resize(std::min(rows.size(), kMostRows));
  return rows;
}

std::vector<Holder> HoldersAtTeardown(Run& run, const Recording& image) {
  const auto& heaps = run.HeapsOf(image);
  const auto last = std::ranges::find(heaps, Moment::kTeardown,
                                      [](const Heap& heap) { return heap.record().moment; });
  return last != heaps.end() ? HoldersIn(run, image, *last) : std::vector<Holder>();
}

std::vector<Holder> HoldersIn(Run& run, const Recording& image, const Heap& heap) {
  std::vector<Holder> rows;
  for (HolderRow& row : RowsOfBlocks(run, image, heap)) rows.push_back(std::move(row.holder));
  return rows;
}

std::vector<std::string> HoldersOfStack(Run& run, const Recording& image,
                                        recording::StackId stack) {
  const auto size_of = [&](const Heap& heap, const HeldBlock& block) {
    return block.stack == stack && heap.IsAlive(block.node) ? block.size : 0;
  };
  const Heap* heap = BestHeap(run, image, size_of);
  if (heap == nullptr) return {};
  // The largest, and of those the one with the plainest path.
  const HeldBlock& block =
      *std::ranges::max_element(heap->blocks(), {}, [&](const HeldBlock& each) {
        return std::pair(size_of(*heap, each), ~heap->CostOf(each.node));
      });
  return AllHolders(*heap, block, kMostPaths);
}

std::vector<std::string> HoldersNear(Run& run, const Recording& image, recording::StackId stack,
                                     ProgramTime time, recording::BlockId id) {
  const Heap* best_heap = nullptr;
  const HeldBlock* best = nullptr;
  std::tuple<bool, bool, bool, uint64_t, uint64_t> best_rank;
  for (const Heap& heap : run.HeapsOf(image)) {
    if (heap.record().moment == Moment::kCollection) continue;
    const uint64_t distance = time.Since(heap.record().time) + heap.record().time.Since(time);
    for (const HeldBlock& block : heap.blocks()) {
      if (block.stack != stack || !heap.IsAlive(block.node)) continue;
      const bool was_there = block.born <= time && (!block.died.IsSet() || block.died >= time);
      const bool is_named = heap.PathTo(block.node)[0]->kind == EdgeKind::kUserRoot;
      const std::tuple rank(block.id == id, was_there, is_named, ~distance, block.size);
      if (best == nullptr || rank > best_rank)
        std::tie(best_heap, best, best_rank) = std::tuple(&heap, &block, rank);
    }
  }
  return best != nullptr ? AllHolders(*best_heap, *best) : std::vector<std::string>();
}

std::vector<std::string> HoldersOf(Run& run, const Recording& image, recording::BlockId block,
                                   ProgramTime since) {
  const Heap* heap = run.WholeHeapBetween(image, since, ProgramTime::Max());
  if (heap == nullptr) return {};
  const auto held = std::ranges::find(heap->blocks(), block, &HeldBlock::id);
  if (held == heap->blocks().end()) return {};
  return heap->IsAlive(held->node) ? AllHolders(*heap, *held) : RingTexts(*heap, held->node);
}

}  // namespace whoholds::analysis
