#include "analysis/heap/heap.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "absl/strings/match.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {

void Heap::Adjacency::Build(const std::vector<GraphEdge>& edges, size_t nodes,
                            uint32_t GraphEdge::* end) {
  starts_.assign(nodes + 2, 0);
  for (const GraphEdge& edge : edges) ++starts_[edge.*end + 2];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  edges_.resize(edges.size());
  for (const GraphEdge& edge : edges) edges_[starts_[edge.*end + 1]++] = &edge;
}

Heap::Heap(const recording::Snapshot& snapshot, const Ownership* ownership)
    : snapshot_(snapshot), ownership_(ownership), nodes_(snapshot.nodes), names_(nodes_.size()) {
  JoinTwins();
  out_.Build(edges_, size(), &GraphEdge::from);
  in_.Build(edges_, size(), &GraphEdge::to);
  FindPaths();
}

std::string_view Heap::LibraryOf(Node node) const {
  const std::string& package = snapshot_.texts[nodes_[node].package];
  return ownership_ != nullptr && ownership_->packages.contains(package) ? package
                                                                         : std::string_view();
}

const GraphEdge* Heap::RootAt(size_t index) const {
  if (index >= snapshot_.edges.size() || snapshot_.edges[index].from != kRoot) return nullptr;
  // Roots keep their order. Several may have one label, as in a recursion.
  const auto rank = static_cast<size_t>(
      std::ranges::count(std::span(snapshot_.edges).first(index), kRoot, &GraphEdge::from));
  return rank < From(kRoot).size() ? From(kRoot)[rank] : nullptr;
}

void Heap::JoinTwins() {
  std::vector<Node> joined(size());
  std::iota(joined.begin(), joined.end(), 0);
  for (const GraphEdge& edge : snapshot_.edges) {
    const auto [kept, gone] = std::minmax(edge.from, edge.to);
    if (edge.kind != EdgeKind::kTwin || kept == kRoot || joined[gone] != gone ||
        joined[kept] != kept)
      continue;
    joined[gone] = kept;
    // The wrapper knows the class, and the C++ object the shape.
    const bool kept_is_native =
        nodes_[kept].view_bytes != 0 || NameOf(kept) == "PyNode" || NameOf(kept) == "Storage";
    const Node native = kept_is_native ? kept : gone;
    const std::string& description = NameOf(native);
    const std::string shape =
        description.substr(std::min(description.find(' '), description.size()));
    names_[kept] = NameOf(kept_is_native ? gone : kept) + shape;
    nodes_[kept] = nodes_[native];
  }
  for (GraphEdge edge : snapshot_.edges) {
    edge.from = joined[edge.from];
    edge.to = joined[edge.to];
    if (edge.from == kRoot && ownership_ != nullptr) edge.kind = KindOfRoot(edge);
    if (edge.kind != EdgeKind::kTwin) edges_.push_back(edge);
  }
}

EdgeKind Heap::KindOfRoot(const GraphEdge& root) const {
  constexpr std::string_view kGlobal = "global ";
  const std::string& label = LabelOf(root);
  const bool is_users = root.kind == EdgeKind::kUserRoot || root.kind == EdgeKind::kIdleRoot;
  if (const std::string function = FunctionOfRoot(label); !function.empty()) {
    if (is_users && ownership_->library_functions.contains(function)) return EdgeKind::kLibraryRoot;
    if (root.kind == EdgeKind::kLibraryRoot && absl::StrContains(label, "() local ") &&
        ownership_->users_functions.contains(function))
      return EdgeKind::kUserRoot;
  } else if (const size_t dot = label.find('.'); is_users && label.starts_with(kGlobal) &&
                                                 dot != std::string::npos &&
                                                 ownership_->library_modules.contains(label.substr(
                                                     kGlobal.size(), dot - kGlobal.size()))) {
    return EdgeKind::kLibraryRoot;
  }
  return root.kind;
}

bool Heap::IsOfShell(Node node) const {
  return node != kRoot &&
         known::IsOneOf(snapshot_.texts[nodes_[node].package], known::kShellPackages);
}

bool Heap::IsOutputAlias(const GraphEdge& edge) const {
  constexpr std::string_view kStart = "global ";
  const std::string_view label = LabelOf(edge);
  return edge.from == kRoot && label.starts_with(kStart) &&
         known::IsOutputName(label.substr(kStart.size()));
}

uint64_t Heap::Cost(const GraphEdge& edge) const {
  const std::string& label = LabelOf(edge);
  // Of a notebook's many ways to an output or an exception, people know Out and sys.last_value.
  if (IsOfShell(edge.from)) return 100;
  if (IsOutputAlias(edge) || (edge.from == kRoot && label == known::kOutputHistoryRoots.back()))
    return 3;
  switch (edge.kind) {
    case EdgeKind::kNativeRoot:
      return 10'000;
    case EdgeKind::kLibraryRoot:
    case EdgeKind::kClass:
      return 40;
    case EdgeKind::kKey:
      return 20;
    case EdgeKind::kGradFn:
    case EdgeKind::kFrame:
    case EdgeKind::kExceptionRoot:
      return 10;
    case EdgeKind::kBase:
    case EdgeKind::kPointsInto:
      return label.empty() && edge.kind == EdgeKind::kBase ? 0 : 3;
    default:
      break;
  }
  const std::string_view name = AttributeName(*this, edge);
  // An optimizer lists the weights too, but they are the model's.
  if (name == known::kTorchOptimizerGroups) return 15;
  const bool is_silent =
      label.empty() || name == known::kTorchSubmodules || name == known::kTorchParameters;
  return is_silent ? 0 : 1;
}

void Heap::FindPaths() {
  best_.assign(size(), nullptr);
  costs_.assign(size(), UINT64_MAX);
  using Entry = std::pair<uint64_t, Node>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  queue.emplace(costs_[kRoot] = 0, kRoot);
  while (!queue.empty()) {
    const auto [cost, node] = queue.top();
    queue.pop();
    if (cost != costs_[node]) continue;
    by_distance_.push_back(node);
    for (const GraphEdge* edge : From(node)) {
      const uint64_t total = cost + Cost(*edge);
      if (total >= costs_[edge->to]) continue;
      best_[edge->to] = edge;
      queue.emplace(costs_[edge->to] = total, edge->to);
    }
  }
}

Path Heap::PathTo(Node node) const {
  Path path;
  for (const GraphEdge* edge = best_[node]; edge != nullptr; edge = best_[edge->from])
    path.push_back(edge);
  std::ranges::reverse(path);
  return path;
}

void Heap::Reach(Node start, absl::FunctionRef<bool(const GraphEdge&)> follow,
                 std::vector<bool>& reached) const {
  reached.resize(size());
  reached[start] = true;
  for (std::vector<Node> waiting = {start}; !waiting.empty();) {
    const Node node = waiting.back();
    waiting.pop_back();
    for (const GraphEdge* edge : From(node)) {
      if (reached[edge->to] || !follow(*edge)) continue;
      reached[edge->to] = true;
      waiting.push_back(edge->to);
    }
  }
}

bool Heap::IsOwned(const HeldBlock& block) const {
  return std::ranges::any_of(Into(block.node),
                             [](const GraphEdge* edge) { return edge->kind == EdgeKind::kOwns; });
}

std::string_view AttributeName(const Heap& heap, const GraphEdge& edge) {
  const std::string_view label = heap.LabelOf(edge);
  if (label.starts_with('.')) return label.substr(1);
  return label.size() >= 4 && label.starts_with("['") ? label.substr(2, label.size() - 4) : "";
}

std::string FunctionOfRoot(std::string_view label) {
  const size_t call = label.rfind("() ");
  if (call == std::string_view::npos) return "";
  const size_t start = label.rfind(' ', call) + 1;
  return std::string(label.substr(start, call - start));
}

uint64_t HeldBytes(const HeldBlock& block) {
  if ((block.fate & recording::kMapping) == 0) return block.size;
  return std::accumulate(block.resident.begin(), block.resident.end(), uint64_t{0});
}

}  // namespace whoholds::analysis
