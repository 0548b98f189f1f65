#include "analysis/heap/roles.h"

#include <algorithm>

#include "analysis/heap/holder_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {

HolderRole RoleOf(const Heap& heap, const Path& path) {
  HolderRole role = HolderRole::kNone;
  bool in_state = false;
  for (const GraphEdge* edge : std::span(path).first(std::min<size_t>(path.size(), 200))) {
    const std::string_view name = AttributeName(heap, *edge);
    if (edge->kind == EdgeKind::kGradFn) return HolderRole::kSavedForBackward;
    if (name == known::kTorchGradient) return HolderRole::kGradients;
    if (in_state && !name.empty()) return HolderRole::kOptimizerState;
    if (name == known::kTorchBuffers) role = HolderRole::kBuffers;
    if (heap.NameOf(edge->to).starts_with(known::kTorchParameterType)) role = HolderRole::kWeights;
    in_state = heap.LabelOf(*edge) == known::kTorchParameterKey;
  }
  return role;
}

std::string RowKey(const Heap& heap, const Path& path, HolderRole role) {
  if (role == HolderRole::kNone) return WithoutIndices(ReferenceText(heap, path));
  if (role == HolderRole::kGradients || role == HolderRole::kUnreachable) return NameOf(role);
  return heap.LabelOf(*path[0]) + NameOf(role);
}

}  // namespace whoholds::analysis
