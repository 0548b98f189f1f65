// The first pass of a snapshot: finds the objects that lead to a block.
//
// It keeps two bits for each object and no edges, so a large heap costs little memory. It goes
// depth first without recursion, and settles each strongly connected component at once (Gabow's
// method): either all of it leads to a block, or none.
//
// Repeated structure is folded as it goes. An object with one reference is private to its holder,
// and has a shape: its type, the shapes of its private parts, and the addresses of whatever else it
// leads to blocks through. Among the items of a container, or the links of a chain, a few of each
// shape stand for the rest.
//
// A module's globals go through the Sieve first, which settles most of them in less time.
//
// When the task runs out of room, the search gives up what has taken the most, and goes on with the
// rest. What it leaves out shows later, as references that no edge accounts for.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "hooks/python/object_marks.h"
#include "hooks/python/objects.h"
#include "hooks/python/roots.h"
#include "hooks/python/search/sieve.h"
#include "tracker/effort/task.h"

namespace whoholds::hooks::python {

class Search {
 public:
  // So many of one shape are kept, which is more than any report lists.
  static constexpr uint32_t kMostAlike = 64;

  // The objects that a kept one stands for, besides itself.
  struct Fold {
    uint64_t copies = 0;
    uint64_t view_bytes = 0;  // If they are views: their sum,
    Range view_bounds;        // and the range that holds them all.
  };
  // From a link of a chain, past the links that were folded into it.
  struct Shortcut {
    Ref first_folded;
    Ref to;
    uint32_t links = 0;
  };

  Search(Objects& objects, tracker::Task& task) : objects_(objects), task_(task) {}

  void ExcludeRootHolders() { marks_ = MarkRootHolders(kLeadsNowhere); }
  // Does not follow an instance to its class, nor a class to its bases: most classes are a
  // library's, with thousands of objects behind them.
  void SkipClasses() { skips_classes_ = true; }
  // From then on, it enters no other object that the collector tracks.
  void LimitTo(const Link* list);

  void Explore(const Object* start);
  // Explores what an object refers to, but not the object. True if any of that is kept.
  bool ExploreReferents(const Object* holder);
  void ExploreAll(const Link* list);
  // Counts the last of the work.
  void Finish() { Report(); }

  uint64_t visited() const { return work_.objects; }
  std::span<const Ref> kept() const { return kept_; }
  bool IsKept(Ref object) { return marks_.Get(object.address()) == kLeadsToBlock; }
  // Both are null for most objects.
  const Fold* FoldOf(Ref object) const { return Find(folds_, object); }
  const Shortcut* ShortcutFrom(Ref object) const { return Find(shortcuts_, object); }
  // For a container that was given up: the position from which its references were not read.
  const uint64_t* FirstUnreadOf(Ref object) const { return Find(first_unread_, object); }

  // The references that the search follows. The hidden ones are valid until the next call.
  template <typename Visit>
  [[gnu::always_inline]] Objects::Reading ForEachReferent(const Object* object, Range part,
                                                          Visit visit) {
    if (!barren_.empty() && barren_.contains(object)) return {.is_finished = true};
    return objects_.ForEachReferent(object, part, [&](const Object* referent, uint64_t position) {
      return IsSkipped(object, referent) || visit(referent, position);
    });
  }
  const std::vector<Reference>& HiddenReferences(Ref object);
  Range ViewOf(Ref object);

 private:
  enum Mark : uint8_t { kNew, kOpen, kLeadsNowhere, kLeadsToBlock };

  // A reference that is still to be followed. Its role is its kind and its place in the holder.
  struct Waiting {
    uint64_t target : 48;  // An address, with a Ref's kind.
    uint64_t role : 16;
  };
  // Where the objects that were found from some moment on begin, in `open_` and `kept_`.
  struct Place {
    uint32_t open = 0;
    uint32_t kept = 0;
  };
  struct Step {
    Place place;  // The object itself is the first there in `open_`.
    uint32_t first_waiting = 0;
    uint16_t role = 0;
    uint8_t private_items = 0;   // So far, up to kMostAlike.
    uint8_t like_links : 7 = 0;  // If it is a link of a chain: how many in a row have its shape.
    bool is_private : 1 = false;
    uint64_t shape = 0;
    tracker::Nanoseconds spent_before = 0;
  };
  struct Component {
    uint32_t first_open;
    bool leads_to_block;
  };
  // A container on the path that is read a part at a time.
  struct Unread {
    size_t depth;
    uint64_t position;
  };
  // The items of one holder that have one shape. The last that was kept lies between the places.
  struct Alike {
    uint32_t count = 0;
    Place begin;
    Place end;
  };

  template <typename Value>
  static const Value* Find(const absl::flat_hash_map<uint64_t, Value>& map, Ref object) {
    const auto found = map.empty() ? map.end() : map.find(object.address());
    return found != map.end() ? &found->second : nullptr;
  }

  bool IsSkipped(const Object* holder, const Object* referent) {
    if (skips_classes_)
      return Is(holder, kTypeFamily) ? !Is(referent, kDictFamily) : referent == TypeOf(holder);
    return garbage_ && IsCollectable(referent) && Link::Of(referent)->next != 0 &&
           garbage_->Get(reinterpret_cast<uint64_t>(referent)) == 0;
  }

  Place End() const {
    return {static_cast<uint32_t>(open_.size()), static_cast<uint32_t>(kept_.size())};
  }
  Ref ObjectOf(const Step& step) const { return open_[step.place.open]; }
  bool HasUnread() const { return !unread_.empty() && unread_.back().depth == path_.size() - 1; }

  void Follow(Waiting next);
  void Enter(Ref object, uint16_t role, bool may_be_private);
  // Returns where to go on, or zero if it has read them all.
  uint64_t ReadReferents(const Object* object, uint64_t position);
  void Leave();
  void Drop(Ref object);
  size_t OpenIndexOf(Ref object);
  void MergeDownTo(size_t open_index);
  Ref PopOpen();

  void PutLinkLast(const Object* object, size_t first_waiting);
  void FoldLink(Ref next, uint16_t role);
  bool FoldItem(const Step& item);
  // Folds the newest objects, from `copy` on, into the like ones between `begin` and `end`.
  bool FoldInto(Place begin, Place end, Place copy);
  void Absorb(Ref kept, Ref copy);

  // What describing the objects in hand would take.
  tracker::Work Ahead() const;
  tracker::Nanoseconds Spent() const { return CostOf(work_) + CostOf(Ahead()); }
  void Report();
  void CheckRoom();
  void GiveUpFrom(size_t depth);

  Objects& objects_;
  tracker::Task& task_;
  ObjectMarks marks_;
  Sieve sieve_{objects_, marks_, kLeadsNowhere};
  std::optional<ObjectMarks> garbage_;
  bool skips_classes_ = false;

  std::vector<Step> path_;
  std::vector<Waiting> waiting_;  // Of everything on the path.
  std::vector<Unread> unread_;
  std::vector<Ref> open_;  // Entered, but not yet settled.
  absl::flat_hash_map<uint64_t, uint32_t> open_index_;
  std::vector<Component> components_;
  std::vector<Reference> hidden_;
  std::vector<Ref> kept_;

  absl::flat_hash_map<uint64_t, Alike> alike_;  // By holder, shape and sort of role.
  absl::flat_hash_map<uint64_t, Fold> folds_;
  absl::flat_hash_map<uint64_t, Shortcut> shortcuts_;
  absl::flat_hash_map<uint64_t, uint64_t> first_unread_;
  absl::flat_hash_set<const Object*> barren_;  // Long containers of strings, numbers or the like.

  tracker::Work work_;
  tracker::Work reported_;
  uint64_t next_check_ = 0;  // In objects and items.
  tracker::Nanoseconds checked_at_ = 0;
  int round_ = 0;
  tracker::Nanoseconds spent_before_round_ = 0;
  bool is_over_ = false;
};

}  // namespace whoholds::hooks::python
