// `retained`: blocks from one stack that were still piling up in a container when the run ended.

#include <algorithm>
#include <map>
#include <vector>

#include "analysis/detect.h"
#include "analysis/detectors/shared/suspects.h"
#include "analysis/policy.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::piling_blocks {
namespace {

// `blocks` come oldest first.
bool GrowsSteadily(const std::vector<const HeldBlock*>& blocks, ProgramTime end) {
  const uint64_t span = blocks.back()->born.Since(blocks.front()->born);
  const uint64_t middle = blocks[blocks.size() / 2]->born.Since(blocks.front()->born);
  return blocks.size() >= policy::kFewestPilingBlocks && span >= policy::kShortestGrowth &&
         middle >= policy::kEarliestMiddleBlock.Of(span) &&
         middle <= policy::kLatestMiddleBlock.Of(span) &&
         blocks.back()->born + policy::kLongestPauseAtEnd.Of(span) >= end;
}

// A model that is being built, its gradients, an optimizer's state and what a backward pass needs
// all grow for good reason. So may what native code holds, for all that a snapshot shows.
bool LeadsToRightfulGrowth(const Heap& heap, const GraphEdge& edge) {
  const std::string_view name = AttributeName(heap, edge);
  const bool is_module_table = (name == known::kTorchParameters || name == known::kTorchBuffers) &&
                               known::IsOneOf(heap.NameOf(edge.to), known::kDictionaryTypes);
  const bool is_gradient = name == known::kTorchGradient && heap.node(edge.from).view_bytes != 0;
  return is_module_table || is_gradient || heap.LabelOf(edge) == known::kTorchParameterKey ||
         edge.kind == EdgeKind::kGradFn || edge.kind == EdgeKind::kNativeRoot;
}

std::vector<Suspect> JudgeSnapshot(const Recording& image, const Heap& heap) {
  std::map<recording::StackId, std::vector<const HeldBlock*>> by_stack;
  for (const HeldBlock& block : heap.blocks()) {
    if (heap.IsAlive(block.node) && heap.IsOwned(block) && (block.fate & recording::kFromFile) == 0)
      by_stack[block.stack].push_back(&block);
  }
  const auto is_rightful = [&](const GraphEdge* edge) {
    return LeadsToRightfulGrowth(heap, *edge);
  };
  std::vector<Suspect> suspects;
  for (const auto& [stack, blocks] : by_stack) {
    if (!GrowsSteadily(blocks, image.header.last_event) ||
        std::ranges::any_of(heap.PathTo(blocks.front()->node), is_rightful))
      continue;
    for (const HeldBlock* block : blocks)
      suspects.push_back({block, Cause::kPilingBlocks, HeldBytes(*block), false});
  }
  return suspects;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) { return FindSuspects(inquiry, JudgeSnapshot); }

}  // namespace whoholds::analysis::piling_blocks
