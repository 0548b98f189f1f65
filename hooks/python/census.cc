#include "hooks/python/census.h"

#include "hooks/python/array.h"
#include "hooks/python/labels.h"
#include "hooks/python/object_marks.h"
#include "hooks/python/objects.h"
#include "hooks/python/roots.h"
#include "tracker/job/object_group.h"

namespace whoholds::hooks::python {
namespace {

using tracker::ObjectGroup;
using Kind = Objects::Kind;

constexpr size_t kDeepestName = 10;
constexpr size_t kMostNamedItems = 8;
constexpr size_t kMostNamedReferences = 128;
constexpr uint64_t kObjectsBetweenChecks = 4096;  // Of whether the count may go on.
// Passing so many references to what was counted already costs as much as counting one object.
constexpr uint64_t kPassesPerObject = 4;
// To this depth objects are counted as they are met, so that a long container needs no list.
constexpr int kDeepestAtOnce = 4;
constexpr uint64_t kFewestObjects = 200;
// Reading a tensor takes system calls, so only one in this many is read.
constexpr uint64_t kTensorSampling = 32;
constexpr uint64_t kTensorOverhead = 300;

enum CensusMark : uint8_t { kUnseen, kRoot, kSeen };

// Paths that differ only in an index lead to parts of one group.
std::string WithoutIndices(std::string_view path) {
  std::string plain;
  for (const char c : path) {
    if (c < '0' || c > '9' || !plain.ends_with('[')) plain += c;
  }
  return plain;
}

// Near the roots it remembers the path to each object. Below an object with many references it only
// counts. An object becomes a group if it leads to enough objects that are in no deeper group.
class Census {
 public:
  Census(tracker::Tracker& tracker, tracker::Task& task)
      : tracker_(tracker),
        options_(tracker.options()),
        objects_(tracker.blocks(), options_.min_size),
        task_(task) {}

  std::vector<ObjectGroup> Run() {
    ForEachRootHolder([&](const Object* holder) { marks_.Set(AddressOf(holder), kSeen); });
    struct Root {
      const Object* target;
      bool is_users;
      std::string label;
    };
    std::vector<Root> roots;
    ForEachRoot(objects_, false, [&](const Object* target, EdgeKind kind, bool, Label label) {
      const bool is_users = kind == EdgeKind::kUserRoot || kind == EdgeKind::kIdleRoot;
      if (marks_.Get(AddressOf(target)) == kSeen) return;
      // What the user has a name for is not reached by a longer way first.
      if (is_users) marks_.Set(AddressOf(target), kRoot);
      roots.push_back({target, is_users, label()});
    });
    // Globals and outer frames first: their names stay the same from one count to the next.
    std::ranges::reverse(roots);
    for (const bool users : {true, false}) {
      for (const Root& root : roots) {
        if (cut_short_ || root.is_users != users || marks_.Get(AddressOf(root.target)) == kSeen ||
            (!users && Is(root.target, kTypeFamily))) {
          continue;
        }
        root_ = root.label;
        Name(root.target, false);
        open_ = {};
      }
    }
    task_.Count({.items = visited_ % kObjectsBetweenChecks});
    task_.MeasureScratch();
    return std::move(out_);
  }

 private:
  static uint64_t AddressOf(const Object* object) { return reinterpret_cast<uint64_t>(object); }

  // False if it was counted already, or leads out of the program's data.
  bool Take(const Object* object) {
    if (object == nullptr || Is(object, kTypeFamily)) return false;
    // Only one way leads to an object with one reference, unless that is a root's.
    if (ReferenceCount(object) == 1 && !IsCollectable(object)) return true;
    if (marks_.Get(AddressOf(object)) != kUnseen) return false;
    marks_.Set(AddressOf(object), kSeen);
    return true;
  }

  uint64_t BytesOf(const Object* object, Kind kind) {
    const uint64_t own = BasicSizeOf(TypeOf(object));
    uint64_t more = 0;
    if (kind == Kind::kText || kind == Kind::kByteArray) more = LengthOf(object);
    if (kind == Kind::kList || kind == Kind::kTuple) more = 8 * LengthOf(object);
    if (kind == Kind::kDict) more = 64 + (32 * LengthOf(object));
    // A view's bytes are its base's.
    if (kind == Kind::kArray && Array(object).Base() == nullptr)
      more = objects_.ViewOf(object).size();
    if (kind == Kind::kTensor) {
      if (tensors_++ % kTensorSampling == 0) {
        const Ref inner = objects_.Unwrap(AddressOf(object));
        tensor_bytes_ = inner.address() != 0 ? objects_.native().Describe(inner).view.size() : 0;
      }
      more = kTensorOverhead + tensor_bytes_;
    }
    // Anything larger is a block, and is followed as one.
    return RoundUp(own + (more < options_.min_size ? more : 0), 16);
  }

  void Count(const Object* object, Kind kind) {
    ++open_.objects;
    open_.bytes += BytesOf(object, kind);
    const uint64_t page = RoundDown(AddressOf(object), kPageSize);
    // The marks have room for one object in 16 bytes, so here each 16 stand for a page.
    if (page != last_page_ && pages_.Get(page / (kPageSize / 16)) == kUnseen) {
      pages_.Set(page / (kPageSize / 16), kSeen);
      open_.pages.push_back(page);
    }
    last_page_ = page;
    Tick();
  }

  void Tick() {
    if (++visited_ % kObjectsBetweenChecks != 0) return;
    task_.Count({.items = kObjectsBetweenChecks});
    cut_short_ = !task_.MayGoOn();
  }

  // Unlike a snapshot's, these include strings and numbers. It stops when the count is cut short.
  template <typename Visit>
  void ForEachReferent(const Object* object, Kind kind, Visit visit) {
    auto stops_at = [&](const Object* referent) {
      if (Take(referent)) {
        visit(referent);
      } else if (++passes_ % kPassesPerObject == 0) {
        Tick();
      }
      return cut_short_;
    };
    if (kind == Kind::kArray) {
      if (const Object* base = Array(object).Base()) stops_at(base);
      // Of an array of objects, such as a column of strings.
      for (const Object* element : Array(object).OwnedObjects()) {
        if (stops_at(element)) break;
      }
    } else if (TypeOf(object) == py.PyDict_Type && LengthOf(object) > kMostNamedReferences) {
      // A dict whose keys are all strings does not show them to the collector.
      const Object* key = nullptr;
      const Object* value = nullptr;
      for (int64_t at = 0; py.PyDict_Next(object, &at, &key, &value) != 0;) {
        if (stops_at(key) || stops_at(value)) break;
      }
    } else if (IsCollectable(object)) {
      Traverse(
          object,
          [](const Object* referent, void* argument) {
            return (*static_cast<decltype(stops_at)*>(argument))(referent) ? 1 : 0;
          },
          &stops_at);
    }
  }

  void CountReferents(const Object* object, Kind kind, int depth) {
    ForEachReferent(object, kind, [&](const Object* referent) {
      const Kind sort = objects_.KindOf(referent);
      Count(referent, sort);
      if (sort == Kind::kAtom || sort == Kind::kText) return;
      if (depth < kDeepestAtOnce) return CountReferents(referent, sort, depth + 1);
      waiting_.push_back(referent);
    });
  }

  void CountAllBelow(const Object* start, Kind start_kind) {
    CountReferents(start, start_kind, 0);
    while (!waiting_.empty() && !cut_short_) {
      const Object* next = waiting_.back();
      waiting_.pop_back();
      CountReferents(next, objects_.KindOf(next), 0);
    }
  }

  bool HasFewReferences(const Object* object, Kind kind) {
    if (kind == Kind::kList || kind == Kind::kTuple) return LengthOf(object) <= kMostNamedItems;
    if (kind == Kind::kDict) return LengthOf(object) <= kMostNamedReferences;
    if (kind == Kind::kSet || kind == Kind::kArray || !IsCollectable(object)) return false;
    size_t count = 0;
    return Traverse(
               object,
               [](const Object*, void* argument) {
                 return ++*static_cast<size_t*>(argument) > kMostNamedReferences ? 1 : 0;
               },
               &count) == 0;
  }

  void Name(const Object* object, bool is_attributes) {
    marks_.Set(AddressOf(object), kSeen);
    const Kind kind = objects_.KindOf(object);
    const ObjectGroup before{
        .path = {}, .objects = open_.objects, .bytes = open_.bytes, .pages = {}};
    const size_t first_page = open_.pages.size();
    Count(object, kind);
    if (trail_.size() < kDeepestName && HasFewReferences(object, kind)) {
      NameReferents(object, kind, is_attributes);
    } else {
      CountAllBelow(object, kind);
    }
    const uint64_t objects = open_.objects - before.objects;
    const uint64_t bytes = open_.bytes - before.bytes;
    if (objects < kFewestObjects || bytes < options_.min_finding / 16) return;
    ObjectGroup& group = GroupAt(object);
    group.objects += objects;
    group.bytes += bytes;
    group.cut_short |= cut_short_;
    group.pages.insert(group.pages.end(), open_.pages.begin() + static_cast<ptrdiff_t>(first_page),
                       open_.pages.end());
    open_.objects = before.objects;
    open_.bytes = before.bytes;
    open_.pages.resize(first_page);
  }

  void NameReferents(const Object* object, Kind kind, bool is_attributes) {
    std::vector<const Object*> referents;
    ForEachReferent(object, kind, [&](const Object* referent) {
      const Kind sort = objects_.KindOf(referent);
      if (sort == Kind::kAtom || sort == Kind::kText) return Count(referent, sort);
      referents.push_back(referent);
    });
    for (const Object* referent : referents) {
      if (cut_short_) return;
      trail_.push_back({object, referent, is_attributes});
      Name(referent, kind != Kind::kDict && kind != Kind::kList && kind != Kind::kTuple &&
                         TypeOf(referent) == py.PyDict_Type);
      trail_.pop_back();
    }
  }

  // Labels are spelt out only for the few paths that end in a group.
  std::string PathText(const Object* end) {
    std::string path = root_;
    bool unnamed = false;  // The step before led to an instance's __dict__.
    for (const Step& step : trail_) {
      std::string text;
      ForEachLabel(step.from, [&](const Object* target, EdgeKind, Label label) {
        if (target == step.to && text.empty()) text = label();
      });
      if (unnamed && step.in_attributes && text.starts_with("['"))
        text = "." + text.substr(2, text.size() - 4);
      unnamed = text.empty();
      if (!unnamed) path += " -> " + text;
    }
    const std::string name = objects_.NameOf(end);
    return path + " -> " + name.substr(0, name.find(" ["));
  }

  ObjectGroup& GroupAt(const Object* object) {
    const std::string path = PathText(object);
    const auto [index, is_new] = indices_.try_emplace(WithoutIndices(path), out_.size());
    if (!is_new) return out_[index->second];
    ObjectGroup& group = out_.emplace_back();
    group.path = path;
    const uint64_t storage = objects_.ItemsAddressOf(object);
    if (const tracker::Block* block = tracker_.blocks().HeldBlockAt(storage))
      group.container = block->stack;
    return group;
  }

  struct Step {
    const Object* from;
    const Object* to;
    bool in_attributes;
  };

  tracker::Tracker& tracker_;
  const recording::Options& options_;
  Objects objects_;
  tracker::Task& task_;
  std::vector<ObjectGroup> out_;
  absl::flat_hash_map<std::string, size_t> indices_;
  ObjectMarks marks_;
  ObjectMarks pages_;
  ObjectGroup open_;  // Counted, but in no group yet.
  std::string root_;
  std::vector<Step> trail_;
  std::vector<const Object*> waiting_;
  uint64_t last_page_ = 0;
  uint64_t visited_ = 0;
  uint64_t passes_ = 0;
  uint64_t tensors_ = 0;
  uint64_t tensor_bytes_ = 0;
  bool cut_short_ = false;
};

auto CensusOf(tracker::Tracker& tracker) {
  return [&tracker](tracker::Task& task) { return std::make_unique<Census>(tracker, task)->Run(); };
}

}  // namespace

void CountBeforeFork(tracker::Tracker& tracker) {
  tracker.snapshots().BeforeFork(CensusOf(tracker));
}

void CountIfWanted(tracker::Tracker& tracker) {
  if (tracker.snapshots().WantsGroups()) tracker.snapshots().CountGroups(CensusOf(tracker));
}

}  // namespace whoholds::hooks::python
