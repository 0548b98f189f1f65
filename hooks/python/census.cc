#include "hooks/python/census.h"

#include "hooks/python/array.h"
#include "hooks/python/labels.h"
#include "hooks/python/object_marks.h"
#include "hooks/python/object_sizes.h"
#include "hooks/python/objects.h"
#include "hooks/python/roots.h"
#include "tracker/job/object_group.h"

namespace whoholds::hooks::python {
namespace {

using tracker::ObjectGroup;
using Kind = Objects::Kind;
using BytesByType = absl::flat_hash_map<const Object*, uint64_t>;

constexpr size_t kDeepestName = 10;
constexpr size_t kMostNamedItems = 8;
constexpr size_t kMostNamedReferences = 128;
constexpr uint64_t kObjectsBetweenChecks = 4096;  // Of whether the count may go on.
// Passing so many references to what was counted already costs as much as counting one object.
constexpr uint64_t kPassesPerObject = 4;
// To this depth objects are counted as they are met, so that a long container needs no list.
constexpr int kDeepestAtOnce = 4;
constexpr uint64_t kFewestObjects = 200;
// When sampling, a container takes half as many of its further items each time they have led to so
// many objects, as long as it has passed enough of them to be of a kind.
constexpr uint64_t kObjectsPerStep = 16'384;
constexpr uint64_t kItemsPerStep = 128;
// An object with more references is likely to be shared by the items that were passed over.
constexpr uint64_t kMostOwnReferences = 4;
// The type is noted once in so many bytes. It is prime, so that no pattern falls into step with it.
constexpr uint64_t kBytesPerType = 4099;
constexpr size_t kFetchedAhead = 64;  // Elements of an array.
constexpr size_t kMostTypes = 3;
constexpr size_t kLongestTypeName = 80;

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
  Census(tracker::Tracker& tracker, tracker::Task& task, const tracker::CensusRequest& request)
      : tracker_(tracker),
        options_(tracker.options()),
        objects_(tracker.blocks(), options_.min_size),
        sizes_(objects_, options_.min_size),
        task_(task),
        request_(request) {}

  std::vector<ObjectGroup> Run() {
    struct Start {
      const Object* target;
      bool is_users;
      std::string label;
    };
    std::vector<Start> roots;
    ForEachRoot(objects_, false, [&](const Root& root) {
      const Object* target = root.target;
      const bool is_users = root.kind == EdgeKind::kUserRoot || root.kind == EdgeKind::kIdleRoot;
      if (marks_.Get(AddressOf(target)) == kSeen) return;
      // What the user has a name for is not reached by a longer way first.
      if (is_users) marks_.Set(AddressOf(target), kRoot);
      roots.push_back({target, is_users, root.label()});
    });
    // Globals and outer frames first: their names stay the same from one count to the next.
    std::ranges::reverse(roots);
    for (const bool users : {true, false}) {
      for (const Start& root : roots) {
        if (cut_short_ || root.is_users != users || marks_.Get(AddressOf(root.target)) == kSeen ||
            (!users && Is(root.target, kTypeFamily))) {
          continue;
        }
        CountRoot(root.target, root.label);
      }
    }
    if (total_bytes_ < request_.expected_bytes) CountLibrarysGlobals();
    task_.Count({.items = visited_ % kObjectsBetweenChecks});
    task_.MeasureScratch();
    for (size_t i = 0; i < out_.size(); ++i) out_[i].types = MainTypes(types_of_groups_[i]);
    return std::move(out_);
  }

 private:
  static uint64_t AddressOf(const Object* object) { return reinterpret_cast<uint64_t>(object); }

  void CountRoot(const Object* target, std::string label) {
    root_ = std::move(label);
    Name(target, false);
    open_ = {};
    open_types_.clear();
  }

  void CountLibrarysGlobals() {
    is_in_libraries_ = true;
    ForEachRoot(objects_, true, [&](const Root& root) {
      if (!cut_short_ && marks_.Get(AddressOf(root.target)) != kSeen)
        CountRoot(root.target, root.label());
    });
  }

  static std::vector<std::pair<std::string, uint64_t>> MainTypes(const BytesByType& all) {
    std::vector<std::pair<std::string, uint64_t>> types;
    for (const auto& [type, bytes] : all)
      types.emplace_back(NameOfType(type).substr(0, kLongestTypeName), bytes);
    std::ranges::sort(types, std::greater(),
                      [](const auto& type) { return std::tie(type.second, type.first); });
    types.resize(std::min(types.size(), kMostTypes));
    return types;
  }

  // False if it was counted already, or leads out of the program's data.
  bool Take(const Object* object) {
    if (object == nullptr || Is(object, kTypeFamily)) return false;
    // Only one way leads to an object with one reference, unless that is a root's.
    return (ReferenceCount(object) == 1 && !Is(object, kCollectable)) ||
           marks_.SetIfNone(AddressOf(object), kSeen) == kUnseen;
  }

  // It stands for `weight` objects.
  void Count(const Object* object, Kind kind, uint64_t weight) {
    const ObjectSizes::Size size = sizes_.Of(object, kind);
    const uint64_t bytes = weight * (size.own + size.data);
    ++counted_;
    open_.objects += weight;
    open_.bytes += bytes;
    open_.data_bytes += weight * size.data;
    const uint64_t steps =
        ((total_bytes_ + bytes) / kBytesPerType) - (total_bytes_ / kBytesPerType);
    if (steps > 0) open_types_.emplace_back(TypeOf(object), steps * kBytesPerType);
    total_bytes_ += bytes;
    const uint64_t page = RoundDown(AddressOf(object), PageSize());
    // The marks have room for one object in 16 bytes, so here each 16 stand for a page.
    if (page != last_page_ && pages_.SetIfNone(page / (PageSize() / 16), kSeen) == kUnseen)
      open_.pages.push_back(page);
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
  void ForEachReferent(const Object* object, Kind kind, uint64_t weight, Visit visit) {
    uint64_t step = 1;  // One item in so many is taken.
    uint64_t items = 0;
    uint64_t next_step_at = counted_ + kObjectsPerStep;
    bool has_shared = false;  // Another container may have one of the items that were taken.
    const auto is_passed_over = [&](const Object* referent) {
      return (((AddressOf(referent) * 0x9e3779b97f4a7c15U) >> 32) & (step - 1)) != 0;
    };
    auto stops_at = [&](const Object* referent) __attribute__((always_inline)) {
      if (++items > kItemsPerStep * step && counted_ >= next_step_at && request_.may_sample) {
        step *= 2;
        next_step_at = counted_ + kObjectsPerStep;
      }
      if (is_passed_over(referent)) {
        // Others stand for it, so no other container may count it.
        if (has_shared) marks_.SetIfNone(AddressOf(referent), kSeen);
      } else if (!Take(referent)) {
        has_shared = true;
      } else {
        const uint64_t references = ReferenceCount(referent);
        has_shared |= references > 1;
        visit(referent,
              step * std::max<uint64_t>(
                         references > kMostOwnReferences ? weight / references : weight, 1));
        return cut_short_;
      }
      if (++passes_ % kPassesPerObject == 0) Tick();
      return cut_short_;
    };
    if (kind == Kind::kArray) {
      if (const Object* base = Array(object).Base()) stops_at(base);
      // Of an array of objects, such as a column of strings.
      const std::span elements = Array(object).OwnedObjects();
      for (size_t i = 0; i < elements.size() && !stops_at(elements[i]); ++i) {
        const Object* later = elements[std::min(i + kFetchedAhead, elements.size() - 1)];
        __builtin_prefetch(is_passed_over(later) ? object : later);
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

  void CountReferents(const Object* object, Kind kind, uint64_t weight, int depth) {
    ForEachReferent(object, kind, weight, [&](const Object* referent, uint64_t its_weight) {
      const Kind sort = objects_.KindOf(referent);
      Count(referent, sort, its_weight);
      if (sort == Kind::kAtom || sort == Kind::kText) return;
      if (depth < kDeepestAtOnce) return CountReferents(referent, sort, its_weight, depth + 1);
      waiting_.emplace_back(referent, its_weight);
    });
  }

  void CountAllBelow(const Object* start, Kind start_kind) {
    CountReferents(start, start_kind, 1, 0);
    while (!waiting_.empty() && !cut_short_) {
      const auto [next, weight] = waiting_.back();
      waiting_.pop_back();
      CountReferents(next, objects_.KindOf(next), weight, 0);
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
    const ObjectGroup before{.path = {},
                             .objects = open_.objects,
                             .bytes = open_.bytes,
                             .pages = {},
                             .data_bytes = open_.data_bytes};
    const size_t first_page = open_.pages.size();
    const size_t first_type = open_types_.size();
    Count(object, kind, 1);
    if (trail_.size() < kDeepestName && HasFewReferences(object, kind)) {
      NameReferents(object, kind, is_attributes);
    } else {
      CountAllBelow(object, kind);
    }
    const uint64_t objects = open_.objects - before.objects;
    const uint64_t bytes = open_.bytes - before.bytes;
    if (objects < kFewestObjects || bytes < options_.min_finding / 16) return;
    const size_t index = IndexOfGroup(object);
    ObjectGroup& group = out_[index];
    for (const auto& [type, its_bytes] : std::span(open_types_).subspan(first_type))
      types_of_groups_[index][type] += its_bytes;
    open_types_.resize(first_type);
    group.data_bytes += open_.data_bytes - before.data_bytes;
    open_.data_bytes = before.data_bytes;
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
    ForEachReferent(object, kind, 1, [&](const Object* referent, uint64_t weight) {
      const Kind sort = objects_.KindOf(referent);
      if (sort == Kind::kAtom || sort == Kind::kText) return Count(referent, sort, weight);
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

  size_t IndexOfGroup(const Object* object) {
    const std::string path = PathText(object);
    const auto [index, is_new] = indices_.try_emplace(WithoutIndices(path), out_.size());
    if (!is_new) return index->second;
    types_of_groups_.emplace_back();
    ObjectGroup& group = out_.emplace_back();
    group.path = path;
    group.is_librarys = is_in_libraries_;
    const uint64_t storage = objects_.ItemsAddressOf(object);
    if (const tracker::Block* block = tracker_.blocks().HeldBlockAt(storage))
      group.container = block->stack;
    return index->second;
  }

  struct Step {
    const Object* from;
    const Object* to;
    bool in_attributes;
  };

  tracker::Tracker& tracker_;
  const recording::Options& options_;
  Objects objects_;
  ObjectSizes sizes_;
  tracker::Task& task_;
  tracker::CensusRequest request_;
  std::vector<ObjectGroup> out_;
  std::vector<BytesByType> types_of_groups_;
  absl::flat_hash_map<std::string, size_t> indices_;
  ObjectMarks marks_ = MarkRootHolders(kSeen);
  ObjectMarks pages_;
  ObjectGroup open_;  // Counted, but in no group yet.
  std::vector<std::pair<const Object*, uint64_t>> open_types_;
  std::string root_;
  std::vector<Step> trail_;
  std::vector<std::pair<const Object*, uint64_t>> waiting_;  // With their weights.
  uint64_t last_page_ = 0;
  uint64_t visited_ = 0;
  uint64_t passes_ = 0;
  uint64_t counted_ = 0;
  uint64_t total_bytes_ = 0;
  bool is_in_libraries_ = false;
  bool cut_short_ = false;
};

// Before an object may come the collector's links, and before those its attributes' two words.
std::string TypeAt(Objects& objects, uint64_t allocation) {
  for (uint64_t links = 0; links <= 2; ++links) {
    const uint64_t address = allocation + (links * size_of::kLink);
    if (!objects.IsLiveObject(address)) continue;
    const Object* type = TypeOf(reinterpret_cast<const Object*>(address));
    // Any other is the next object, after a small allocation that is none.
    if ((links == 0) == ((FlagsOf(type) & kCollectable) == 0))
      return std::string(NameOfType(type).substr(0, kLongestTypeName));
  }
  return "";
}

auto CensusOf(tracker::Tracker& tracker) {
  return [&tracker](tracker::Task& task, const tracker::CensusRequest& request) {
    return std::make_unique<Census>(tracker, task, request)->Run();
  };
}

}  // namespace

void CountBeforeFork(tracker::Tracker& tracker) {
  tracker.snapshots().BeforeFork(CensusOf(tracker));
}

void CountIfWanted(tracker::Tracker& tracker) {
  if (tracker.snapshots().WantsGroups()) CountNow(tracker);
}

void CountNow(tracker::Tracker& tracker) {
  if (!tracker.snapshots().CountGroups(CensusOf(tracker))) return;
  const auto objects = std::make_unique<Objects>(tracker.blocks(), tracker.options().min_size);
  tracker.snapshots().SampleTypes(
      [&](uint64_t allocation) { return TypeAt(*objects, allocation); });
}

}  // namespace whoholds::hooks::python
