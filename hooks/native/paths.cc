#include "hooks/native/paths.h"

#include "absl/container/flat_hash_set.h"

namespace whoholds::hooks::native {
namespace {

using tracker::HolderGraph;

constexpr int kMostOtherHolders = 3;

class Describer {
 public:
  Describer(const PointerGraph& graph, Names& names) : graph_(graph), names_(names) {}

  void AddBlock(uint32_t index) {
    const uint32_t node = AddPathTo(index);
    out_.AddEdge(node, out_.AddBlock(*graph_.nodes()[index].block), EdgeKind::kOwns, "");
  }

  // Libraries and stacks are full of words that only look like references, so a second holder
  // counts only if it is the user's and points at the start.
  void AddOtherHolders() {
    for (size_t i = 0, count = order_.size(); i < count; ++i) {
      const uint32_t index = order_[i];
      int added = 0;
      for (const Pointer* other : graph_.Into(index)) {
        if (added == kMostOtherHolders) break;
        if (other->ignored || !other->to_start || !IsUsers(*other) ||
            joined_.contains(KeyOf(*other)))
          continue;
        if (!other->is_root) AddPathTo(other->from);
        AddEdge(*other);
        ++added;
      }
    }
  }

  HolderGraph Finish() {
    out_.objects_visited = graph_.nodes().size();
    return std::move(out_);
  }

 private:
  // The two words of a shared_ptr are one holder, and so are all that one stack has.
  static std::tuple<bool, uint32_t, uint32_t> KeyOf(const Pointer& pointer) {
    return {pointer.is_root, pointer.from, pointer.to};
  }

  bool IsUsers(const Pointer& pointer) const {
    constexpr int kLongestPath = 64;
    if (pointer.is_root) return graph_.AreaOf(pointer).kind < Area::kStack;
    const Pointer* step = &pointer;
    for (int i = 0; i < kLongestPath && step != nullptr && !step->is_root; ++i)
      step = step->from == pointer.to ? nullptr : graph_.WayTo(step->from);
    return step != nullptr && step->is_root && graph_.AreaOf(*step).kind <= Area::kStack;
  }

  uint32_t AddPathTo(uint32_t goal) {
    const size_t first = order_.size();
    for (uint32_t index = goal; !ids_.contains(index); index = graph_.WayTo(index)->from) {
      ids_[index] = out_.AddNode(names_.OfNode(index), recording::NodeKind::kObject);
      order_.push_back(index);
      if (graph_.WayTo(index)->is_root) break;
    }
    for (const uint32_t index : std::span(order_).subspan(first)) AddEdge(*graph_.WayTo(index));
    return ids_[goal];
  }

  void AddEdge(const Pointer& pointer) {
    joined_.insert(KeyOf(pointer));
    const std::string label = names_.OfPointer(pointer);
    if (!pointer.is_root) {
      return out_.AddEdge(ids_[pointer.from], ids_[pointer.to],
                          label.empty() ? EdgeKind::kBase : EdgeKind::kReference, label);
    }
    const Area::Kind kind = graph_.AreaOf(pointer).kind;
    out_.AddEdge(HolderGraph::kRoot, ids_[pointer.to],
                 kind < Area::kStack    ? EdgeKind::kUserRoot
                 : kind == Area::kStack ? EdgeKind::kLibraryRoot
                                        : EdgeKind::kNativeRoot,
                 label);
  }

  const PointerGraph& graph_;
  Names& names_;
  HolderGraph out_;
  absl::flat_hash_map<uint32_t, uint32_t> ids_;
  std::vector<uint32_t> order_;
  absl::flat_hash_set<std::tuple<bool, uint32_t, uint32_t>> joined_;
};

}  // namespace

HolderGraph DescribePaths(const PointerGraph& graph, Names& names,
                          const tracker::BlockTable& blocks) {
  Describer describer(graph, names);
  for (uint32_t index = 0; index < graph.nodes().size(); ++index) {
    const tracker::Block* block = graph.nodes()[index].block;
    if (block != nullptr && graph.WayTo(index) != nullptr &&
        blocks.HeldBlockAt(block->address) == block)
      describer.AddBlock(index);
  }
  describer.AddOtherHolders();
  return describer.Finish();
}

}  // namespace whoholds::hooks::native
