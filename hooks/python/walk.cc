#include "hooks/python/walk.h"

#include "absl/container/flat_hash_map.h"
#include "hooks/python/labels.h"
#include "hooks/python/object_marks.h"
#include "hooks/python/objects.h"
#include "hooks/python/roots.h"

namespace whoholds::hooks::python {
namespace {

using recording::NodeKind;
using tracker::HolderGraph;
using Kind = Objects::Kind;

enum Mark : uint8_t { kNew, kOpen, kLeadsNowhere, kLeadsToBlock };

template <typename Visit>
void ForEachIn(const Link* list, Visit visit) {
  for (const Link* link = list->Next(); link != list; link = link->Next()) visit(link->object());
}

// The first pass keeps two bits for each object and no edges, so a large heap costs little memory.
// It goes depth first without recursion, and settles each strongly connected component at once
// (Gabow's method): either all of it leads to a block, or none. The second pass describes only what
// does.
class Walk {
 public:
  Walk(tracker::Tracker& tracker, Objects& objects) : tracker_(tracker), objects_(objects) {}

  void Exclude(const Object* object) {
    marks_.Set(Ref(Ref::kPython, object).address(), kLeadsNowhere);
  }

  // Does not follow an instance to its class, nor a class to its bases: most classes are a
  // library's, with thousands of objects behind them.
  void SkipClasses() { skips_classes_ = true; }

  // From then on, the walk enters no other object that the collector tracks.
  void LimitTo(const Link* list) {
    garbage_.emplace();
    ForEachIn(list,
              [&](const Object* object) { garbage_->Set(reinterpret_cast<uint64_t>(object), 1); });
  }

  void Explore(const Object* start) {
    if (marks_.Get(reinterpret_cast<uint64_t>(start)) != kNew) return;
    Enter({Ref::kPython, start});
    while (!path_.empty()) {
      if (waiting_.size() == path_.back().first_waiting) {
        Leave();
        continue;
      }
      const Ref next = waiting_.back();
      waiting_.pop_back();
      const uint8_t mark = marks_.Get(next.address());
      if (mark == kNew) Enter(next);
      if (mark == kLeadsToBlock) components_.back().leads_to_block = true;
      if (mark == kOpen) MergeDownTo(OpenIndexOf(next));
    }
  }

  void DescribeAll() {
    graph_.objects_visited = visited_;
    nodes_.reserve(kept_.size());
    for (const Ref object : kept_) nodes_[object.address()] = AddNode(object);
    explained_.resize(graph_.nodes().size());
    for (const Ref object : kept_) {
      if (object.kind() != Ref::kPython || TypeOf(object.As<Object>()) != py.PyFunction_Type)
        continue;
      ForEachCell(object.As<Object>(),
                  [&](const Object* cell, const Object* name) { cell_names_[cell] = name; });
    }
    for (const Ref object : kept_) AddEdges(object);
  }

  void AddRoot(const Object* target, EdgeKind kind, bool counted, Label label) {
    if (IsKept({Ref::kPython, target}))
      AddEdge(HolderGraph::kRoot, {{Ref::kPython, target}, kind, label(), counted});
  }

  // As the collector does: an object with more references than edges is held from outside.
  void AddUnexplainedRoots(const std::string& label) {
    for (const Ref object : kept_) {
      if (object.kind() == Ref::kBlock) continue;
      const uint64_t count = object.kind() == Ref::kPython
                                 ? ReferenceCount(object.As<Object>())
                                 : objects_.native().Describe(object).reference_count;
      const uint32_t node = nodes_[object.address()];
      if (count > explained_[node])
        graph_.AddEdge(HolderGraph::kRoot, node, EdgeKind::kNativeRoot, label);
    }
  }

  HolderGraph Finish() {
    if (!objects_.native().gap().empty())
      tracker_.Note("torch holders", false, objects_.native().gap());
    return std::move(graph_);
  }

 private:
  struct Step {
    size_t open_index;
    size_t first_waiting;
  };
  struct Component {
    size_t first_open;
    bool leads_to_block;
  };

  bool IsKept(Ref object) { return marks_.Get(object.address()) == kLeadsToBlock; }

  void AddReferents(const Object* object, std::vector<Ref>& out) {
    const size_t first = out.size();
    objects_.AddReferents(object, out);
    if (!garbage_ && !skips_classes_) return;
    const auto is_skipped = [&](Ref each) {
      const auto* referent = each.As<Object>();
      if (skips_classes_)
        return Is(object, kTypeFamily) ? !Is(referent, kDictFamily) : referent == TypeOf(object);
      return IsCollectable(referent) && Link::Of(referent)->next != 0 &&
             garbage_->Get(each.address()) == 0;
    };
    out.erase(std::remove_if(out.begin() + static_cast<ptrdiff_t>(first), out.end(), is_skipped),
              out.end());
  }

  const std::vector<Reference>& HiddenReferences(Ref object) {
    hidden_.clear();
    if (object.kind() == Ref::kPython) {
      if (objects_.MayHoldMemory(object.As<Object>()))
        objects_.AddHiddenReferences(object.As<Object>(), hidden_);
    } else if (object.kind() != Ref::kBlock) {
      return objects_.native().Describe(object).references;
    }
    return hidden_;
  }

  void Enter(Ref object) {
    ++visited_;
    const size_t first_waiting = waiting_.size();
    const bool is_python = object.kind() == Ref::kPython;
    if (is_python) AddReferents(object.As<Object>(), waiting_);
    for (const Reference& each : HiddenReferences(object)) waiting_.push_back(each.target);
    // In garbage, what an opaque object held shows only when it is freed.
    const bool is_goal =
        object.kind() == Ref::kBlock ||
        (garbage_ && is_python && objects_.KindOf(object.As<Object>()) == Kind::kOpaque);
    if (waiting_.size() == first_waiting) return Settle(object, is_goal);
    marks_.Set(object.address(), kOpen);
    path_.push_back({open_.size(), first_waiting});
    components_.push_back({open_.size(), is_goal});
    open_.push_back(object);
  }

  // Indexed only when asked, which a heap without cycles never does.
  size_t OpenIndexOf(Ref object) {
    for (size_t i = open_index_.size(); i < open_.size(); ++i) open_index_[open_[i].address()] = i;
    return open_index_[object.address()];
  }

  void MergeDownTo(size_t open_index) {
    while (components_.back().first_open > open_index) {
      const bool leads_to_block = components_.back().leads_to_block;
      components_.pop_back();
      components_.back().leads_to_block |= leads_to_block;
    }
  }

  void Leave() {
    const size_t index = path_.back().open_index;
    path_.pop_back();
    if (components_.back().first_open != index) return;
    const bool leads_to_block = components_.back().leads_to_block;
    components_.pop_back();
    for (; open_.size() > index; open_.pop_back()) {
      if (open_index_.size() == open_.size()) open_index_.erase(open_.back().address());
      Settle(open_.back(), leads_to_block);
    }
  }

  void Settle(Ref object, bool leads_to_block) {
    marks_.Set(object.address(), leads_to_block ? kLeadsToBlock : kLeadsNowhere);
    if (!leads_to_block) return;
    kept_.push_back(object);
    if (!components_.empty()) components_.back().leads_to_block = true;
  }

  uint32_t AddNode(Ref object) {
    if (object.kind() == Ref::kBlock) return graph_.AddBlock(*object.As<tracker::Block>());
    if (object.kind() != Ref::kPython) {
      const torch::NativeObject& native = objects_.native().Describe(object);
      return graph_.AddNode(native.name, NodeKind::kObject, native.view);
    }
    const auto* python = object.As<Object>();
    const std::string name = NameOfCodeHolder(python);
    return graph_.AddNode(
        name.empty() ? objects_.NameOf(python) : name,
        objects_.KindOf(python) == Kind::kOpaque ? NodeKind::kOpaque : NodeKind::kObject,
        objects_.ViewOf(python));
  }

  void AddEdge(uint32_t from, const Reference& reference) {
    const uint32_t to = nodes_[reference.target.address()];
    graph_.AddEdge(from, to, reference.kind, reference.label);
    if (reference.counted) ++explained_[to];
  }

  void AddEdges(Ref object) {
    const uint32_t from = nodes_[object.address()];
    for (const Reference& each : HiddenReferences(object)) {
      if (IsKept(each.target)) AddEdge(from, each);
    }
    if (object.kind() == Ref::kPython) AddLabelledEdges(object.As<Object>(), from);
  }

  // tp_traverse says which references there are; the labels only give them names.
  void AddLabelledEdges(const Object* object, uint32_t from) {
    std::vector<Ref> referents;
    AddReferents(object, referents);
    std::erase_if(referents, [&](Ref each) { return !IsKept(each); });
    if (referents.empty()) return;
    absl::flat_hash_map<const Object*, uint32_t> unnamed;
    for (const Ref each : referents) ++unnamed[each.As<Object>()];
    const auto take = [&](const Object* target) {
      const auto found = unnamed.find(target);
      if (found == unnamed.end() || found->second == 0) return false;
      --found->second;
      return true;
    };
    ForEachLabel(object, [&](const Object* target, EdgeKind kind, Label label) {
      if (!take(target)) return;
      const auto cell = Is(object, kTupleFamily) ? cell_names_.find(target) : cell_names_.end();
      AddEdge(from, {{Ref::kPython, target},
                     kind,
                     cell != cell_names_.end() ? "closure " + TextOf(cell->second, 64) : label()});
    });
    const std::string_view type = NameOfType(TypeOf(object));
    const bool is_view = type == "memoryview" || type == "managedbuffer";
    const bool is_container = objects_.KindOf(object) == Kind::kSet || type == "collections.deque";
    const bool has_attributes =
        !is_container && !type.starts_with("functools.") && TypeOf(object) != py.PyFrame_Type;
    for (const Ref each : referents) {
      if (!take(each.As<Object>())) continue;
      Reference reference{each, is_view ? EdgeKind::kBase : EdgeKind::kReference,
                          is_container ? "an element" : ""};
      if (has_attributes && TypeOf(each.As<Object>()) == py.PyDict_Type)
        reference.kind = EdgeKind::kAttributes;
      // An ordered dict refers to each key a second time.
      if (Is(object, kDictFamily) && reference.kind == EdgeKind::kReference)
        reference = {each, EdgeKind::kKey, "a key"};
      AddEdge(from, reference);
    }
  }

  tracker::Tracker& tracker_;
  Objects& objects_;
  ObjectMarks marks_;
  std::optional<ObjectMarks> garbage_;
  bool skips_classes_ = false;
  uint64_t visited_ = 0;

  std::vector<Step> path_;
  std::vector<Ref> waiting_;  // The references of everything on the path that are still to follow.
  std::vector<Ref> open_;     // Entered, but not yet settled.
  absl::flat_hash_map<uint64_t, size_t> open_index_;
  std::vector<Component> components_;
  std::vector<Reference> hidden_;

  std::vector<Ref> kept_;
  absl::flat_hash_map<uint64_t, uint32_t> nodes_;
  absl::flat_hash_map<const Object*, const Object*> cell_names_;
  std::vector<uint32_t> explained_;
  HolderGraph graph_;
};

// Most garbage is plain, and this is all that it costs.
bool MayHoldMemory(Objects& objects, const Link* list, tracker::Task& task) {
  struct Scan {
    Objects& objects;
    std::vector<const Object*> untracked;  // Tuples and dicts that the collector has let go of.
  } scan{objects, {}};
  const Visitor check = [](const Object* referent, void* argument) {
    Scan& scan = *static_cast<Scan*>(argument);
    if (referent == nullptr || Is(referent, kTypeFamily)) return 0;
    const bool is_container = Is(referent, kCollectable);
    if (is_container && Link::Of(referent)->next != 0) return 0;
    if (is_container) scan.untracked.push_back(referent);
    return scan.objects.MayHoldMemory(referent) ? 1 : 0;
  };
  // The same one may be met many times; past this many, a full walk is the cheaper way.
  size_t untracked_left = 1'000'000;
  for (const Link* link = list->Next(); link != list; link = link->Next()) {
    task.Count({.objects = 1});
    if (objects.MayHoldMemory(link->object()) || Traverse(link->object(), check, &scan) != 0)
      return true;
    for (; !scan.untracked.empty(); --untracked_left) {
      const Object* next = scan.untracked.back();
      scan.untracked.pop_back();
      if (untracked_left == 0 || Traverse(next, check, &scan) != 0) return true;
    }
  }
  return false;
}

}  // namespace

HolderGraph WalkHeap(tracker::Tracker& tracker, std::span<const Link* const> lists) {
  Objects objects(tracker.blocks(), tracker.options().min_size);
  Walk walk(tracker, objects);
  const bool whole_heap = !lists.empty();
  if (!whole_heap) walk.SkipClasses();
  ForEachRootHolder([&](const Object* holder) { walk.Exclude(holder); });
  ForEachRoot(objects, whole_heap,
              [&](const Object* target, EdgeKind, bool, Label) { walk.Explore(target); });
  for (const Link* list : lists)
    ForEachIn(list, [&](const Object* object) { walk.Explore(object); });
  walk.DescribeAll();
  ForEachRoot(objects, whole_heap,
              [&](const Object* target, EdgeKind kind, bool counted, Label label) {
                walk.AddRoot(target, kind, counted, label);
              });
  walk.AddUnexplainedRoots(whole_heap ? "native code" : "a library or native code");
  HolderGraph graph = walk.Finish();
  // Each of the three passes over the roots goes through every module.
  graph.other_work.items = 3 * LengthOf(py.PyImport_GetModuleDict());
  return graph;
}

std::optional<HolderGraph> WalkGarbage(tracker::Tracker& tracker, const Link* list,
                                       tracker::Task& task) {
  Objects objects(tracker.blocks(), tracker.options().min_size);
  if (!MayHoldMemory(objects, list, task)) return std::nullopt;
  Walk walk(tracker, objects);
  walk.LimitTo(list);
  ForEachIn(list, [&](const Object* object) { walk.Explore(object); });
  walk.DescribeAll();
  return walk.Finish();
}

}  // namespace whoholds::hooks::python
