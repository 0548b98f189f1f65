#include "analysis/tables/holders.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/heap/dominators.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/tables/peak.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using recording::Moment;

constexpr size_t kMostRows = 15;
constexpr size_t kMostSites = 3;
constexpr size_t kMostPaths = 4;  // For each side of a copy.

// Blocks share a row if they hang from the same variable and play the same part under it.
std::string RowKey(const Heap& heap, const Path& path, std::string& role) {
  bool in_state = false;
  for (const GraphEdge* edge : std::span(path).first(std::min<size_t>(path.size(), 200))) {
    const std::string_view name = AttributeName(heap, *edge);
    if (edge->kind == EdgeKind::kGradFn)
      return heap.LabelOf(*path[0]) + (role = "saved for backward");
    if (name == "grad") return role = "gradients";
    if (in_state && !name.empty()) return heap.LabelOf(*path[0]) + (role = "optimizer state");
    if (name == "_buffers") role = "buffers";
    if (heap.NameOf(edge->to).starts_with("Parameter")) role = "weights";
    in_state = heap.LabelOf(*edge) == "[<Parameter>]";
  }
  return role.empty() ? WithoutIndices(ReferenceText(heap, path)) : heap.LabelOf(*path[0]) + role;
}

std::vector<Holder> RowsOf(Graph& graph, const Recording& image, const Heap& heap) {
  struct Row {
    Holder holder;
    const HeldBlock* largest = nullptr;
    std::map<recording::StackId, uint64_t> stacks;
  };
  std::map<std::pair<std::string, int>, Row> by_key;
  for (const HeldBlock& block : heap.blocks()) {
    std::string role = heap.IsAlive(block.node) ? "" : "unreachable";
    const std::string key = role.empty() ? RowKey(heap, heap.PathTo(block.node), role) : role;
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      if (block.resident[kind] == 0) continue;
      Row& row = by_key[{key, kind}];
      row.holder.bytes += block.resident[kind];
      ++row.holder.count;
      row.holder.role = role;
      row.holder.memory = NameOf(static_cast<recording::Memory>(kind));
      row.stacks[block.stack] += block.resident[kind];
      if (row.largest == nullptr || block.size > row.largest->size) row.largest = &block;
    }
  }
  std::multimap<uint64_t, Row*, std::greater<>> largest;
  for (auto& [key, row] : by_key) largest.emplace(row.holder.bytes, &row);

  const Dominators dominators(heap);
  std::vector<Holder> rows;
  for (const auto& [bytes, row] : largest) {
    if (rows.size() == kMostRows) break;
    std::multimap<uint64_t, recording::StackId, std::greater<>> stacks;
    for (const auto& [stack, share] : row->stacks) stacks.emplace(share, stack);
    for (const auto& [share, stack] : stacks) {
      if (row->holder.sites.size() < kMostSites)
        graph.AddSite(row->holder.sites, {&image, stack}, "allocated");
    }
    if (const Path path = heap.PathTo(row->largest->node); !path.empty()) {
      row->holder.holders = {PathText(heap, path)};
      row->holder.freed_by_dropping = dominators.FreedByDropping(*path[0]);
    }
    rows.push_back(std::move(row->holder));
  }
  return rows;
}

// The snapshot with the highest score; the later of two that are alike, since more has settled.
template <typename Score>
const Heap* BestHeap(Graph& graph, const Recording& image, Score score) {
  const Heap* best = nullptr;
  uint64_t most = 1;
  for (const Heap& heap : graph.HeapsOf(image)) {
    if (heap.record().moment == Moment::kCollection) continue;
    uint64_t total = 0;
    for (const HeldBlock& block : heap.blocks()) total += score(heap, block);
    if (total >= most - (most / 64)) best = &heap;
    most = std::max(most, total);
  }
  return best;
}

}  // namespace

std::vector<Holder> HoldersAtPeak(Graph& graph, const Recording& image) {
  const Heap* heap = BestHeap(graph, image, [](const Heap&, const HeldBlock& block) {
    return recording::Sum(block.resident);
  });
  if (heap == nullptr) return LargestAllocationSites(graph, image);
  std::vector<Holder> rows = RowsOf(graph, image, *heap);
  std::set<std::pair<std::string, int>> seen;
  for (const HeldBlock& block : heap->blocks()) {
    const Line& line = graph.LineOf({&image, block.stack});
    seen.emplace(line.file, line.line);
  }
  for (Holder& row : LargestAllocationSites(graph, image)) {
    if (!seen.contains({row.sites[0].file, row.sites[0].line})) rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, std::greater(), &Holder::bytes);
  std::erase_if(rows, [&](const Holder& row) { return row.bytes < image.header.min_size; });
  rows.resize(std::min(rows.size(), kMostRows));
  return rows;
}

std::vector<Holder> HoldersAtTeardown(Graph& graph, const Recording& image) {
  const auto& heaps = graph.HeapsOf(image);
  const auto last = std::ranges::find(heaps, Moment::kTeardown,
                                      [](const Heap& heap) { return heap.record().moment; });
  return last != heaps.end() ? RowsOf(graph, image, *last) : std::vector<Holder>();
}

std::vector<Holder> HoldersIn(Graph& graph, const Recording& image, const Heap& heap) {
  return RowsOf(graph, image, heap);
}

std::vector<std::string> HoldersOfBothSides(Graph& graph, const Recording& image,
                                            recording::StackId copy, recording::StackId original) {
  const Heap* heap = BestHeap(graph, image, [&](const Heap& each, const HeldBlock& block) {
    return (block.stack == copy || block.stack == original) && each.IsAlive(block.node) ? block.size
                                                                                        : 0;
  });
  std::vector<std::string> paths;
  if (heap == nullptr) return paths;
  const HeldBlock* shown = nullptr;
  for (const recording::StackId stack : {copy, original}) {
    // The largest, and of those the one with the plainest path.
    const auto rank = [&](const HeldBlock& block) {
      const bool fits = block.stack == stack && &block != shown && heap->IsAlive(block.node);
      return std::tuple(fits, block.size, ~heap->CostOf(block.node));
    };
    const HeldBlock& block = *std::ranges::max_element(heap->blocks(), {}, rank);
    if (!std::get<0>(rank(block))) continue;
    const size_t most = paths.size() + kMostPaths;
    for (std::string& path : AllHolders(*heap, block)) AddOnce(paths, std::move(path), most);
    shown = &block;
  }
  return paths;
}

}  // namespace whoholds::analysis
