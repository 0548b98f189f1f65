#include "hooks/python/walk.h"

#include "absl/container/flat_hash_map.h"
#include "hooks/python/classes.h"
#include "hooks/python/dead_variables.h"
#include "hooks/python/labels.h"
#include "hooks/python/objects.h"
#include "hooks/python/roots.h"
#include "hooks/python/search/search.h"

namespace whoholds::hooks::python {
namespace {

using recording::NodeKind;
using tracker::HolderGraph;
using Kind = Objects::Kind;

constexpr uint64_t kReferencesBetweenChecks = 1 << 16;

// A Root that leads to a block, with its label spelt out.
struct KeptRoot {
  const Object* target;
  EdgeKind kind;
  bool counted;
  std::string label;
  const void* frame;
  const Object* name;
};

// The second pass of a snapshot: names the objects that a search has kept, and their references.
class Describer {
 public:
  Describer(tracker::Tracker& tracker, Objects& objects, Search& search, tracker::Task& task)
      : tracker_(tracker), objects_(objects), search_(search), task_(task) {
    search_.Finish();
    graph_.objects_visited = search_.visited();
    task_.Count({.names = search_.kept().size()});
    nodes_.reserve(search_.kept().size());
    for (const Ref object : search_.kept()) nodes_[object.address()] = AddNode(object);
    explained_.resize(graph_.nodes().size());
    for (const Ref object : search_.kept()) {
      if (object.kind() != Ref::kPython || TypeOf(object.As<Object>()) != py.PyFunction_Type)
        continue;
      ForEachCell(object.As<Object>(),
                  [&](const Object* cell, const Object* name) { cell_names_[cell] = name; });
    }
    size_t done = 0;
    for (; done < search_.kept().size() && !is_out_of_room_; ++done) AddEdges(done);
    // The rest get one way to each object. In this order its holder already has one from a root.
    has_way_.resize(graph_.nodes().size());
    for (size_t left = search_.kept().size(); left > done; --left) AddEdges(left - 1);
  }

  void AddRoot(const KeptRoot& root) {
    const uint32_t to = nodes_[reinterpret_cast<uint64_t>(root.target)];
    if (auto dead = root.frame != nullptr ? dead_.Judge(root.frame, root.name, root.target)
                                          : std::nullopt) {
      dead->record.edge = graph_.edges().size();
      graph_.dead_variables.push_back(*std::move(dead));
    }
    graph_.AddEdge(HolderGraph::kRoot, to, root.kind, root.label);
    if (root.counted) ++explained_[to];
  }

  // As the collector does: an object with more references than edges is held from outside.
  void AddUnexplainedRoots(const std::string& label) {
    uint32_t node = HolderGraph::kRoot;
    for (const Ref object : search_.kept()) {
      ++node;
      if (object.kind() == Ref::kBlock) continue;
      const uint64_t count = object.kind() == Ref::kPython
                                 ? ReferenceCount(object.As<Object>())
                                 : objects_.native().Describe(object).reference_count;
      if (count > explained_[node])
        graph_.AddEdge(HolderGraph::kRoot, node, EdgeKind::kNativeRoot, label);
    }
  }

  HolderGraph Finish() {
    if (!objects_.native().gap().empty())
      tracker_.Note("torch holders", false, objects_.native().gap());
    task_.MeasureScratch();
    return std::move(graph_);
  }

 private:
  // The object whose edges are being added.
  struct Holder {
    uint32_t node = 0;
    uint64_t copies = 1;  // Each of which has the same references.
    const Search::Shortcut* shortcut = nullptr;
  };
  // Its references to one target.
  struct Tally {
    uint64_t unnamed = 0;
    uint32_t edges = 0;
    uint32_t keys = 0;
  };

  uint32_t AddNode(Ref object) {
    if (object.kind() == Ref::kBlock) return graph_.AddBlock(*object.As<tracker::Block>());
    if (object.kind() != Ref::kPython) {
      const Range view = ViewOf(object);
      return graph_.AddNode(objects_.native().Describe(object).name, NodeKind::kObject, view);
    }
    const auto* python = object.As<Object>();
    const std::string name = NameOfCodeHolder(python);
    const Kind kind = objects_.KindOf(python);
    const uint32_t node = graph_.AddNode(
        name.empty() ? objects_.NameOf(python) : name,
        kind == Kind::kOpaque ? NodeKind::kOpaque : NodeKind::kObject, ViewOf(object));
    if (name.empty() && (kind == Kind::kPlain || kind == Kind::kOpaque)) {
      const Classes::Traits& traits = classes_.Of(TypeOf(python));
      graph_.DescribeClass(node, traits.package, traits.methods);
    }
    return node;
  }

  // A view that stands for others has their bytes too. Those that overlap cover no more than their
  // bounds.
  Range ViewOf(Ref object) {
    const Range own = search_.ViewOf(object);
    const Search::Fold* fold = search_.FoldOf(object);
    if (fold == nullptr || fold->view_bytes == 0) return own;
    const Range bounds = own.empty() ? fold->view_bounds
                                     : Range{std::min(own.begin, fold->view_bounds.begin),
                                             std::max(own.end, fold->view_bounds.end)};
    return Range::Of(bounds.begin, std::min(bounds.size(), own.size() + fold->view_bytes));
  }

  bool IsShortcut(Ref target) const {
    return holder_.shortcut != nullptr &&
           holder_.shortcut->first_folded.address() == target.address();
  }

  bool HasNode(Ref target) {
    return search_.IsKept(IsShortcut(target) ? holder_.shortcut->to : target);
  }

  // False if it was left out.
  bool AddEdge(Ref target, EdgeKind kind, bool counted, Label label) {
    constexpr uint64_t kBatch = 1024;
    constexpr uint64_t kItemsForEdge = 6;
    const bool is_shortcut = IsShortcut(target);
    const uint32_t to = nodes_[(is_shortcut ? holder_.shortcut->to : target).address()];
    if (!has_way_.empty()) {
      if (has_way_[to]) {
        task_.CutShort();
        return false;
      }
      has_way_[to] = true;
    }
    graph_.AddEdge(holder_.node, to, kind, label(), is_shortcut ? holder_.shortcut->links : 0);
    if (counted) explained_[to] += is_shortcut ? 1 : holder_.copies;
    if (graph_.edges().size() % kBatch == 0) {
      task_.Count({.items = kItemsForEdge * kBatch});
      is_out_of_room_ = is_out_of_room_ || task_.ShareUsed() >= 1;
    }
    return true;
  }

  void AddEdges(size_t index) {
    const Ref object = search_.kept()[index];
    const Search::Fold* fold = search_.FoldOf(object);
    holder_ = {static_cast<uint32_t>(index + 1), 1 + (fold != nullptr ? fold->copies : 0),
               search_.ShortcutFrom(object)};
    for (const Reference& each : search_.HiddenReferences(object)) {
      if (HasNode(each.target))
        AddEdge(each.target, each.kind, each.counted, [&] { return each.label; });
    }
    if (object.kind() == Ref::kPython) AddLabelledEdges(object.As<Object>());
  }

  // A container may hold one object a million times, and a few edges say as much.
  void AddOneOf(Tally& tally, const Object* target, EdgeKind kind, Label label) {
    --tally.unnamed;
    uint32_t& edges = kind == EdgeKind::kKey ? tally.keys : tally.edges;
    if (edges >= (is_out_of_room_ ? 1 : Search::kMostAlike)) {
      explained_[nodes_[reinterpret_cast<uint64_t>(target)]] += holder_.copies;
    } else if (AddEdge({Ref::kPython, target}, kind, true, label)) {
      ++edges;
    }
  }

  // tp_traverse says which references there are; the labels only give them names.
  void AddLabelledEdges(const Object* object) {
    const uint64_t* first_unread = search_.FirstUnreadOf({Ref::kPython, object});
    targets_.clear();
    tallies_.clear();
    uint64_t count = 0;
    const auto tally = [&](const Object* target, uint64_t /*position*/) {
      if (HasNode({Ref::kPython, target}) && tallies_[target].unnamed++ == 0)
        targets_.push_back(target);
      // Reading again was paid for with the search, but a slow machine may be out of time.
      return ++count % kReferencesBetweenChecks != 0 || task_.ShareUsed() < 1;
    };
    const Range part{0, first_unread != nullptr ? *first_unread : UINT64_MAX};
    const bool is_partly_read = !search_.ForEachReferent(object, part, tally).is_finished;
    if (is_partly_read) task_.CutShort();
    if (targets_.empty()) return;
    // Labels are found by going through the whole of a container.
    if (!is_partly_read) AddNamedEdges(object);
    AddUnnamedEdges(object, is_partly_read);
  }

  void AddNamedEdges(const Object* object) {
    const auto add = [&](const Object* target, EdgeKind kind, Label label) {
      const auto found = tallies_.find(target);
      if (found == tallies_.end() || found->second.unnamed == 0) return;
      AddOneOf(found->second, target, kind, [&] {
        const auto cell = Is(object, kTupleFamily) ? cell_names_.find(target) : cell_names_.end();
        return cell != cell_names_.end() ? "closure " + TextOf(cell->second, 64) : label();
      });
    };
    ForEachLabel(object, add);
    if (objects_.KindOf(object) != Kind::kArray) return;
    const Array array(object);
    const std::span items = array.OwnedObjects();
    for (size_t i = 0; i < items.size(); ++i) {
      add(items[i], EdgeKind::kReference,
          [&] { return (array.Shape().size() == 1 ? "[" : ".flat[") + std::to_string(i) + "]"; });
    }
  }

  void AddUnnamedEdges(const Object* object, bool is_partly_read) {
    const std::string_view type = NameOfType(TypeOf(object));
    const bool is_view = type == "memoryview" || type == "managedbuffer";
    const bool is_container =
        is_partly_read || objects_.KindOf(object) == Kind::kSet || type == "collections.deque";
    const bool has_attributes =
        !is_container && !type.starts_with("functools.") && TypeOf(object) != py.PyFrame_Type;
    for (const Object* target : targets_) {
      EdgeKind kind = is_view ? EdgeKind::kBase : EdgeKind::kReference;
      if (has_attributes && TypeOf(target) == py.PyDict_Type) kind = EdgeKind::kAttributes;
      // An ordered dict refers to each key a second time.
      if (Is(object, kDictFamily) && kind == EdgeKind::kReference && !is_partly_read)
        kind = EdgeKind::kKey;
      const char* label = kind == EdgeKind::kKey ? "a key" : is_container ? "an element" : "";
      for (Tally& tally = tallies_[target]; tally.unnamed > 0;)
        AddOneOf(tally, target, kind, [&] { return std::string(label); });
    }
  }

  tracker::Tracker& tracker_;
  Objects& objects_;
  Search& search_;
  tracker::Task& task_;

  absl::flat_hash_map<uint64_t, uint32_t> nodes_;  // They are numbered in the order of the kept.
  absl::flat_hash_map<const Object*, const Object*> cell_names_;
  std::vector<uint64_t> explained_;
  HolderGraph graph_;
  Classes classes_;
  DeadVariables dead_{objects_, classes_, task_};
  bool is_out_of_room_ = false;
  std::vector<bool> has_way_;  // Only from then on.

  Holder holder_;
  std::vector<const Object*> targets_;
  absl::flat_hash_map<const Object*, Tally> tallies_;
};

// Most garbage is plain, and this is all that it costs. False too if the task runs out of room.
bool MayHoldMemory(Objects& objects, const Link* list, tracker::Task& task) {
  // The same untracked one may be met many times; past this many, a search is the cheaper way.
  constexpr uint64_t kMostUntracked = 100'000;
  constexpr uint64_t kBatch = 4096;
  std::vector<const Object*> untracked;  // Tuples and dicts that the collector has let go of.
  uint64_t untracked_count = 0;
  uint64_t steps = 0;
  const auto is_out_of_room = [&] {
    if (++steps % kBatch != 0) return false;
    task.Count({.items = kBatch / 4});
    return !task.MayGoOn();
  };
  auto ends_scan = [&](const Object* referent) {
    if (is_out_of_room()) return true;
    if (referent == nullptr || Is(referent, kTypeFamily)) return false;
    if (Is(referent, kCollectable)) {
      if (Link::Of(referent)->next != 0) return false;
      untracked.push_back(referent);
      if (++untracked_count > kMostUntracked) return true;
    }
    return objects.MayHoldMemory(referent);
  };
  const Visitor check = [](const Object* referent, void* argument) {
    return (*static_cast<decltype(ends_scan)*>(argument))(referent) ? 1 : 0;
  };
  bool has_ended = false;
  for (const Link* link = list->Next(); link != list && !has_ended; link = link->Next()) {
    task.Count({.objects = 1});
    has_ended = is_out_of_room() || objects.MayHoldMemory(link->object()) ||
                Traverse(link->object(), check, &ends_scan) != 0;
    while (!untracked.empty() && !has_ended) {
      const Object* next = untracked.back();
      untracked.pop_back();
      has_ended = Traverse(next, check, &ends_scan) != 0;
    }
  }
  return has_ended && !task.was_cut_short();
}

}  // namespace

HolderGraph WalkHeap(tracker::Tracker& tracker, std::span<const Link* const> lists,
                     tracker::Task& task) {
  Objects objects(tracker.blocks(), tracker.options().min_size);
  Search search(objects, task);
  const bool whole_heap = !lists.empty();
  if (!whole_heap) search.SkipClasses();
  task.Count({.items = LengthOf(py.PyImport_GetModuleDict())});
  search.ExcludeRootHolders();
  std::vector<KeptRoot> kept_roots;
  ForEachRoot(
      objects, whole_heap,
      [&](const Root& root) {
        search.Explore(root.target);
        if (search.IsKept({Ref::kPython, root.target}))
          kept_roots.push_back(
              {root.target, root.kind, root.counted, root.label(), root.frame, root.name});
      },
      [&](const Object* globals) { return search.ExploreReferents(globals); });
  for (const Link* list : lists) search.ExploreAll(list);
  Describer describer(tracker, objects, search, task);
  for (const KeptRoot& root : kept_roots) describer.AddRoot(root);
  describer.AddUnexplainedRoots(task.was_cut_short() ? "an object that was not examined"
                                : whole_heap         ? "native code"
                                                     : "a library or native code");
  return describer.Finish();
}

std::optional<HolderGraph> WalkGarbage(tracker::Tracker& tracker, const Link* list,
                                       tracker::Task& task) {
  Objects objects(tracker.blocks(), tracker.options().min_size);
  if (!MayHoldMemory(objects, list, task)) return std::nullopt;
  Search search(objects, task);
  search.LimitTo(list);
  search.ExploreAll(list);
  return Describer(tracker, objects, search, task).Finish();
}

}  // namespace whoholds::hooks::python
