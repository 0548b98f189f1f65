#include "analysis/detectors/shared/copy_sides.h"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>
#include <utility>

#include "analysis/detectors/shared/device_copies.h"
#include "analysis/policy.h"

namespace whoholds::analysis {
namespace {

// Of snapshots that saw about as much, the latest, unless only that one was cut short.
const Heap* HeapWithBothSides(Run& run, const Recording& image,
                              const recording::CopySiteRecord& site) {
  const Heap* best = nullptr;
  uint64_t most = 1;
  for (const Heap& heap : run.HeapsOf(image)) {
    if (heap.record().moment == Moment::kCollection) continue;
    uint64_t bytes = 0;
    for (const HeldBlock& block : heap.blocks()) {
      const bool is_side =
          block.stack == site.source_stack || block.stack == site.destination_stack;
      if (is_side && heap.IsAlive(block.node)) bytes += block.size;
    }
    const uint64_t margin = policy::kAlikeSnapshots.Of(most);
    const bool says_less =
        best != nullptr && heap.record().cut_short != 0 && best->record().cut_short == 0;
    if (says_less ? bytes > most + margin : bytes >= most - margin) best = &heap;
    most = std::max(most, bytes);
  }
  return best;
}

Path PathThroughViewAt(const Heap& heap, const HeldBlock& block, uint64_t address) {
  const auto is_wanted = [&](const GraphEdge* edge) {
    return heap.node(edge->from).view_bytes != 0 && heap.node(edge->from).view_address == address;
  };
  Path plainest = heap.PathTo(block.node);
  if (address == 0 || std::ranges::any_of(plainest, is_wanted)) return plainest;
  // Outward from the block, through storages and bases.
  std::vector<Path> tails = {{}};
  std::set<Node> seen;
  for (size_t i = 0; i < tails.size(); ++i) {
    for (const GraphEdge* edge : heap.Into(i == 0 ? block.node : tails[i].front()->from)) {
      const bool is_base = edge->kind == EdgeKind::kBase || edge->to == block.node;
      if (!is_base || !heap.IsAlive(edge->from) || !seen.insert(edge->from).second) continue;
      Path tail = {edge};
      tail.insert(tail.end(), tails[i].begin(), tails[i].end());
      tails.push_back(std::move(tail));
    }
  }
  std::erase_if(tails, [&](const Path& tail) { return tail.empty() || !is_wanted(tail[0]); });
  if (tails.empty()) return plainest;
  const Path& tail = *std::ranges::min_element(
      tails, {}, [&](const Path& each) { return heap.CostOf(each[0]->from); });
  Path path = heap.PathTo(tail[0]->from);
  path.insert(path.end(), tail.begin(), tail.end());
  return path;
}

}  // namespace

std::vector<CopySide> SidesOf(Run& run, const Recording& image,
                              const recording::CopySiteRecord& site) {
  std::vector<CopySide> sides;
  const Heap* heap = HeapWithBothSides(run, image, site);
  if (heap == nullptr) return sides;
  const bool has_pair =
      std::ranges::count_if(heap->blocks(), [&](const HeldBlock& block) {
        return block.id == site.source_block || block.id == site.destination_block;
      }) == 2;
  std::array stacks = {std::pair{site.destination_stack, SiteRole::kCopy},
                       std::pair{site.source_stack, SiteRole::kOriginal}};
  if (IsUpload(site)) std::swap(stacks[0], stacks[1]);
  for (const auto& [stack, role] : stacks) {
    // The two that the recording names are each other's copy. Else the largest, and of those the
    // one with the plainest path.
    const auto rank = [&, stack = stack, role = role](const HeldBlock& block) {
      const bool is_taken = !sides.empty() && sides[0].block == &block;
      const bool fits = block.stack == stack && !is_taken && heap->IsAlive(block.node);
      const bool is_named =
          has_pair &&
          block.id == (role == SiteRole::kCopy ? site.destination_block : site.source_block);
      return std::tuple(fits, is_named, block.size, ~heap->CostOf(block.node));
    };
    const HeldBlock& block = *std::ranges::max_element(heap->blocks(), {}, rank);
    const uint64_t address =
        role == SiteRole::kCopy ? site.destination_address : site.source_address;
    if (std::get<0>(rank(block)))
      sides.push_back({role, heap, &block, PathThroughViewAt(*heap, block, address)});
  }
  return sides;
}

}  // namespace whoholds::analysis
