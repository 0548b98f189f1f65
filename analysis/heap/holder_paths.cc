#include "analysis/heap/holder_paths.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "analysis/words.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostSteps = 14;
constexpr size_t kMostAlternatives = 200;
constexpr size_t kMostDrawn = 100;

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

bool IsModuleTable(std::string_view name) {
  return name == known::kTorchSubmodules || name == known::kTorchParameters ||
         name == known::kTorchBuffers;
}

// The steps of a path, each with the number of times that it comes in a row.
class StepList {
 public:
  void Add(std::string text, uint64_t times = 1) {
    if (!EndsWith(text)) runs_.emplace_back(std::move(text), 0);
    runs_.back().second += times;
  }
  bool EndsWith(const std::string& text) const {
    return !runs_.empty() && runs_.back().first == text;
  }

  std::vector<std::string> Texts() const {
    std::vector<std::string> texts;
    for (const auto& [text, times] : runs_) {
      if (times > 2) {
        texts.push_back(absl::StrCat(text, " (", times, " times)"));
      } else {
        texts.insert(texts.end(), times, text);
      }
    }
    return texts;
  }

 private:
  std::vector<std::pair<std::string, uint64_t>> runs_;
};

StepList Steps(const Heap& heap, const Path& path) {
  StepList steps;
  if (!path.empty() && !IsRoot(path[0]->kind)) steps.Add(heap.NameOf(path[0]->from));
  bool in_attributes = false;
  for (const GraphEdge* edge : path) {
    const std::string& from = heap.NameOf(edge->from);
    const std::string name(AttributeName(heap, *edge));
    std::string step = heap.LabelOf(*edge);
    const bool is_attribute =
        std::exchange(in_attributes, edge->kind == EdgeKind::kAttributes) || step.starts_with('.');
    if (is_attribute && IsModuleTable(name)) {
      in_attributes = true;
      continue;
    }
    if (is_attribute && step.starts_with('[') && !name.empty())
      step = IsNumber(name) ? "[" + name + "]" : "." + name;
    if (edge->kind == EdgeKind::kSaved || (step == ".variable" && from == "AccumulateGrad"))
      step.insert(0, from);
    if (edge->kind == EdgeKind::kClosure && !steps.EndsWith(from)) step = from;
    // An extension's fields have no names, so its class stands for the step.
    if (step.empty() && edge->kind == EdgeKind::kReference &&
        heap.node(edge->from).kind == recording::NodeKind::kOpaque && !steps.EndsWith(from))
      step = from;
    if (step.starts_with("local ") && from.ends_with("()") && !steps.EndsWith(from)) {
      step = from.substr(from.find(' ') + 1) + " " + step;
    }
    if (!step.empty() && !step.starts_with(".next_functions"))
      steps.Add(std::move(step), 1 + edge->Repeats());
  }
  return steps;
}

std::string Join(const StepList& steps) {
  std::vector<std::string> folded = steps.Texts();
  if (folded.size() > kMostSteps) {
    folded[kMostSteps / 2] = absl::StrCat("(", folded.size() - kMostSteps + 1, " more steps)");
    folded.erase(folded.begin() + (kMostSteps / 2) + 1, folded.end() - (kMostSteps / 2) + 1);
  }
  return absl::StrJoin(folded, " -> ");
}

}  // namespace

std::vector<std::string> FoldRepeats(const std::vector<std::string>& steps) {
  StepList list;
  for (const std::string& step : steps) list.Add(step);
  return list.Texts();
}

std::string ReferenceText(const Heap& heap, const Path& path) { return Join(Steps(heap, path)); }

std::string PathText(const Heap& heap, const Path& path) {
  StepList steps = Steps(heap, path);
  // The last object that a person would know: not the block, nor a storage that nobody named.
  const auto last = std::find_if(path.rbegin(), path.rend(), [&](const GraphEdge* edge) {
    return heap.node(edge->to).kind != recording::NodeKind::kBlock &&
           (edge->kind != EdgeKind::kBase || !heap.LabelOf(*edge).empty());
  });
  if (last != path.rend()) steps.Add(heap.NameOf((*last)->to));
  return Join(steps);
}

std::string WithoutIndices(std::string_view text) {
  std::string plain;
  int depth = 0;
  for (const char c : text) {
    depth -= c == ']' && depth > 0 ? 1 : 0;
    if (depth == 0) plain += c;
    depth += c == '[' ? 1 : 0;
  }
  return plain;
}

std::vector<std::string> AllHolders(const Heap& heap, const HeldBlock& block, size_t most) {
  return AllHolders(heap, heap.PathTo(block.node), most);
}

std::vector<std::string> AllHolders(const Heap& heap, const Path& first, size_t most) {
  // Another holder is an edge that joins a listed path from outside it. Its own path is listed in
  // turn, since several references may hold that too.
  std::vector<Path> paths = {first};
  std::vector<std::string> texts = {PathText(heap, paths[0])};
  std::vector<std::string> shapes = {WithoutIndices(texts[0])};
  absl::flat_hash_set<Node> examined;
  size_t tries = 0;
  for (size_t i = 0; i < paths.size(); ++i) {
    const Path path = paths[i];
    for (size_t step = 0; step < path.size(); ++step) {
      if (!examined.insert(path[step]->to).second) continue;
      std::vector<const GraphEdge*> others(heap.Into(path[step]->to).begin(),
                                           heap.Into(path[step]->to).end());
      std::ranges::stable_sort(others, {},
                               [&](const GraphEdge* edge) { return heap.CostThrough(*edge); });
      for (const GraphEdge* other : others) {
        // After a walk of a part of the heap, an unexplained reference says next to nothing.
        const bool is_vague = other->kind == EdgeKind::kNativeRoot &&
                              (heap.record().whole_heap == 0 || heap.record().cut_short != 0);
        if (other == path[step] || !heap.IsAlive(other->from) || other->kind == EdgeKind::kClass ||
            is_vague)
          continue;
        // A view's own base is no second holder, nor is another way through one autograd graph.
        if (other->from != Heap::kRoot && heap.LabelOf(*heap.LastEdgeTo(other->from)) == "._base")
          continue;
        if (++tries > kMostAlternatives || texts.size() == most) return texts;
        Path joined = heap.PathTo(other->from);
        const auto graph = std::ranges::find(joined, EdgeKind::kGradFn, &GraphEdge::kind);
        if (graph != joined.end() && std::ranges::find(path, *graph) != path.end()) continue;
        absl::flat_hash_set<Node> passed;
        for (const GraphEdge* edge : joined) passed.insert(edge->to);
        const auto rest = std::span(path).subspan(step);
        if (std::ranges::any_of(rest,
                                [&](const GraphEdge* edge) { return passed.contains(edge->to); }))
          continue;
        joined.push_back(other);
        joined.insert(joined.end(), rest.begin() + 1, rest.end());
        std::string text = PathText(heap, joined);
        // Items of one container are alike, unless they are named and few.
        const bool is_named =
            !AttributeName(heap, *other).empty() && path[step]->to != first.back()->to;
        if (std::ranges::find(is_named ? texts : shapes, is_named ? text : WithoutIndices(text)) !=
            (is_named ? texts : shapes).end())
          continue;
        shapes.push_back(WithoutIndices(text));
        texts.push_back(std::move(text));
        paths.push_back(std::move(joined));
      }
    }
  }
  return texts;
}

void Draw(const Heap& heap, std::span<const Path> paths, const GraphEdge* cut, Drawing& drawing) {
  std::map<Node, size_t> indices;
  const auto index_of = [&](Node node) {
    const auto [entry, is_new] = indices.try_emplace(node, drawing.nodes.size());
    const bool is_block = heap.node(node).kind == recording::NodeKind::kBlock;
    if (is_new)
      drawing.nodes.push_back({node == Heap::kRoot ? "root"
                               : is_block          ? "block"
                                                   : heap.NameOf(node),
                               is_block});
    return entry->second;
  };
  absl::flat_hash_set<const GraphEdge*> drawn;
  for (const Path& path : paths) {
    for (const GraphEdge* edge : path) {
      if (drawn.size() == kMostDrawn || !drawn.insert(edge).second) continue;
      const size_t from = index_of(edge->from);
      drawing.edges.push_back(
          {from, index_of(edge->to),
           edge->kind == EdgeKind::kAttributes ? ".__dict__" : heap.LabelOf(*edge), edge == cut});
    }
  }
}

}  // namespace whoholds::analysis
