#include "hooks/python/search/search.h"

#include <algorithm>
#include <utility>

namespace whoholds::hooks::python {
namespace {

using tracker::Work;

constexpr tracker::Nanoseconds kCostBetweenChecks = 200'000;
constexpr uint64_t kStepsBetweenSums = 64;  // Of that cost.
// The search goes in rounds. The first may use two thirds of the task's room, and each later one
// half of what is left.
constexpr int kRounds = 8;
// After these, it gives up a whole root, and not just the largest thing below it.
constexpr int kLenientRounds = 2;

// The price of an object covers this many references.
constexpr uint64_t kFreeReferences = 32;
// tp_traverse can only begin at the start, so the parts of a long container grow as they go.
constexpr uint64_t kFewestInPart = 1 << 16;
constexpr uint64_t kShortestPart = 1 << 22;  // With the references that lead nowhere.

// A role's lowest bit is that of its position, which tells a dictionary's keys from its values.
constexpr uint16_t kUncounted = 2;
constexpr uint16_t kSortOfRole = 0xff;

uint16_t RoleOf(uint64_t position, EdgeKind kind, bool counted) {
  return static_cast<uint16_t>((position << 8) | (static_cast<uint64_t>(kind) << 2) |
                               (counted ? 0 : kUncounted) | (position & 1));
}

uint64_t Mixed(uint64_t shape, uint64_t part, uint64_t role = 0) {
  const uint64_t mixed = (shape ^ part ^ (role << 48)) * 0x9e3779b97f4a7c15U;
  return mixed ^ (mixed >> 29);
}

uint64_t BitsOf(Ref object) { return object.address() | object.kind(); }
Ref RefOf(uint64_t bits) { return {static_cast<Ref::Kind>(bits & 7), bits & ~uint64_t{7}}; }
bool IsNative(Ref object) { return object.kind() != Ref::kPython && object.kind() != Ref::kBlock; }

}  // namespace

void Search::LimitTo(const Link* list) {
  constexpr uint64_t kBatch = 4096;
  garbage_.emplace();
  uint64_t count = 0;
  for (const Link* link = list->Next(); link != list; link = link->Next()) {
    garbage_->Set(reinterpret_cast<uint64_t>(link->object()), 1);
    if (++count % kBatch != 0) continue;
    task_.Count({.items = kBatch / 2});
    if (task_.ShareUsed() >= 0.5) return task_.CutShort();
  }
}

void Search::Explore(const Object* start) {
  if (marks_.Get(reinterpret_cast<uint64_t>(start)) != kNew || is_over_) return;
  Enter({Ref::kPython, start}, 0, false);
  while (true) {
    if (work_.objects + work_.items >= next_check_) CheckRoom();
    if (path_.empty()) return;
    if (waiting_.size() > path_.back().first_waiting) {
      const Waiting next = waiting_.back();
      waiting_.pop_back();
      Follow(next);
    } else if (!HasUnread()) {
      Leave();
    } else if (const uint64_t position =
                   ReadReferents(ObjectOf(path_.back()).As<Object>(), unread_.back().position)) {
      unread_.back().position = position;
    } else {
      unread_.pop_back();
    }
  }
}

bool Search::ExploreReferents(const Object* holder) {
  // The sieve would miss what the program asks about, if that is a function's code or name.
  const bool is_barren =
      !is_over_ && stand_in.object == nullptr && sieve_.MarkIfBarren(holder, work_);
  CheckRoom();
  if (is_barren) return false;
  std::vector<Ref> starts;
  objects_.ForEachReferent(holder, {0, UINT64_MAX},
                           [&](const Object* referent, uint64_t /*position*/) {
                             if (marks_.Get(reinterpret_cast<uint64_t>(referent)) != kLeadsNowhere)
                               starts.emplace_back(Ref::kPython, referent);
                             return true;
                           });
  bool is_any_kept = false;
  for (const Ref start : starts) {
    Explore(start.As<Object>());
    is_any_kept |= IsKept(start);
  }
  return is_any_kept;
}

void Search::ExploreAll(const Link* list) {
  for (const Link* link = list->Next(); link != list && !is_over_; link = link->Next()) {
    // The next ones were mostly made soon after this one, and so lie just beyond it.
    for (int line = 2; line < 6; ++line)
      __builtin_prefetch(reinterpret_cast<const char*>(link) + (64 * line));
    Explore(link->object());
  }
}

const std::vector<Reference>& Search::HiddenReferences(Ref object) {
  if (IsNative(object)) return objects_.native().Describe(object).references;
  hidden_.clear();
  if (object.kind() == Ref::kPython && objects_.MayHoldMemory(object.As<Object>()))
    objects_.AddHiddenReferences(object.As<Object>(), hidden_);
  return hidden_;
}

Range Search::ViewOf(Ref object) {
  if (IsNative(object)) return objects_.native().Describe(object).view;
  return object.kind() == Ref::kPython ? objects_.ViewOf(object.As<Object>()) : Range{};
}

[[gnu::always_inline]] inline void Search::Follow(Waiting next) {
  const Ref target = RefOf(next.target);
  const auto role = static_cast<uint16_t>(next.role);
  const uint8_t mark = marks_.Get(target.address());
  if (mark == kLeadsNowhere) return;
  if (mark == kNew) {
    if (path_.size() > kMostAlike && waiting_.size() == path_.back().first_waiting && !HasUnread())
      FoldLink(target, role);
    return Enter(target, role, (role & kUncounted) == 0);
  }
  path_.back().shape = Mixed(path_.back().shape, target.address(), role);
  if (mark == kLeadsToBlock) components_.back().leads_to_block = true;
  if (mark == kOpen) MergeDownTo(OpenIndexOf(target));
}

void Search::Enter(Ref object, uint16_t role, bool may_be_private) {
  ++work_.objects;
  const size_t first_waiting = waiting_.size();
  const auto* python = object.kind() == Ref::kPython ? object.As<Object>() : nullptr;
  const uint64_t unread = python != nullptr ? ReadReferents(python, 0) : 0;
  if (python != nullptr && waiting_.size() == first_waiting && unread == 0 &&
      !objects_.MayHoldMemory(python))
    return Drop(object);
  uint64_t position = 0;
  for (const Reference& each : HiddenReferences(object))
    waiting_.push_back({BitsOf(each.target), RoleOf(position++, each.kind, each.counted)});
  if (IsNative(object)) work_.items += Objects::kItemsToReadNative + position;
  // In garbage, what an opaque object held shows only when it is freed.
  const bool is_goal =
      object.kind() == Ref::kBlock ||
      (garbage_ && python != nullptr && objects_.KindOf(python) == Objects::Kind::kOpaque);
  if (waiting_.size() == first_waiting && unread == 0 && !is_goal) return Drop(object);

  const size_t depth = path_.size();
  Step& step = path_.emplace_back();
  step.place = End();
  step.first_waiting = static_cast<uint32_t>(first_waiting);
  step.role = role;
  step.spent_before = Spent();
  if (python != nullptr) {
    step.is_private = may_be_private && ReferenceCount(python) == 1;
    step.shape = Mixed(0, reinterpret_cast<uint64_t>(TypeOf(python)));
    if (step.is_private && depth >= kMostAlike) PutLinkLast(python, first_waiting);
  } else if (IsNative(object)) {
    step.is_private = may_be_private && objects_.native().Describe(object).reference_count == 1;
    step.shape = Mixed(0, object.kind());
  }
  if (unread != 0) unread_.push_back({depth, unread});
  marks_.Set(object.address(), kOpen);
  components_.push_back({step.place.open, is_goal});
  open_.push_back(object);
}

[[gnu::always_inline]] inline uint64_t Search::ReadReferents(const Object* object,
                                                             uint64_t position) {
  const uint64_t most = std::max(kFewestInPart, position / 8);
  uint64_t taken = 0;
  const Objects::Reading reading =
      ForEachReferent(object, Range::Of(position, std::max(kShortestPart, position / 4)),
                      [&](const Object* referent, uint64_t at) {
                        if (marks_.Get(reinterpret_cast<uint64_t>(referent)) == kLeadsNowhere)
                          return ++taken < most;
                        waiting_.push_back({reinterpret_cast<uint64_t>(referent),
                                            RoleOf(at, EdgeKind::kReference, true)});
                        return ++taken < most;
                      });
  if (position == 0 && reading.is_finished && reading.position >= kFewestInPart && taken == 0)
    barren_.insert(object);
  // Passing a reference costs least, then looking at its target, then following it.
  if (reading.position > kFreeReferences)
    work_.items += (position / 16) + ((reading.position - position) / 4) + (taken / 2);
  return reading.is_finished ? 0 : reading.position;
}

void Search::Leave() {
  const Step step = path_.back();
  const Ref object = ObjectOf(step);
  path_.pop_back();
  if (components_.back().first_open == step.place.open) {
    const bool leads_to_block = components_.back().leads_to_block;
    components_.pop_back();
    while (open_.size() > step.place.open) {
      const Ref member = PopOpen();
      if (!leads_to_block) {
        Drop(member);
        continue;
      }
      marks_.Set(member.address(), kLeadsToBlock);
      kept_.push_back(member);
    }
    if (!leads_to_block) return;
    if (!components_.empty()) components_.back().leads_to_block = true;
  }
  if (path_.empty()) return;
  const uint64_t part =
      step.is_private ? Mixed(step.shape, FoldItem(step) ? 1 : 0) : object.address();
  path_.back().shape = Mixed(path_.back().shape, part, step.role);
}

[[gnu::always_inline]] inline void Search::Drop(Ref object) {
  marks_.Set(object.address(), kLeadsNowhere);
  if (IsNative(object)) objects_.native().Forget(object);
}

// Most cycles are short. So the open objects are indexed only when a long one is met.
size_t Search::OpenIndexOf(Ref object) {
  constexpr size_t kNear = 64;
  for (size_t i = open_.size(); i > SaturatingSub(open_.size(), kNear); --i) {
    if (open_[i - 1].address() == object.address()) return i - 1;
  }
  for (size_t i = open_index_.size(); i < open_.size(); ++i) open_index_[open_[i].address()] = i;
  return open_index_[object.address()];
}

void Search::MergeDownTo(size_t open_index) {
  while (components_.back().first_open > open_index) {
    const bool leads_to_block = components_.back().leads_to_block;
    components_.pop_back();
    components_.back().leads_to_block |= leads_to_block;
  }
}

Ref Search::PopOpen() {
  const Ref object = open_.back();
  if (open_index_.size() == open_.size()) open_index_.erase(object.address());
  open_.pop_back();
  return object;
}

// A link can be folded only once nothing else of it is left to follow.
void Search::PutLinkLast(const Object* object, size_t first_waiting) {
  const std::span own = std::span(waiting_).subspan(first_waiting);
  const auto link = std::ranges::find_if(own, [&](Waiting each) {
    const Ref target = RefOf(each.target);
    return target.kind() == Ref::kPython && TypeOf(target.As<Object>()) == TypeOf(object) &&
           ReferenceCount(target.As<Object>()) == 1;
  });
  if (link != own.end()) std::swap(*link, own.front());
}

// The object at the end of the path is about to follow its last reference.
void Search::FoldLink(Ref next, uint16_t role) {
  Step& link = path_.back();
  Step& before = path_[path_.size() - 2];
  const Ref object = ObjectOf(link);
  if (!link.is_private || object.kind() != Ref::kPython) return;
  // Every step that a shortcut stands for must read the same.
  link.shape = Mixed(link.shape, 0, role);
  if (const auto* python = object.As<Object>(); Is(python, kListFamily | kTupleFamily)) {
    link.shape = Mixed(link.shape, LengthOf(python));
  } else if (Is(python, kDictFamily)) {
    ForEachItem(python, [&](const Object* key, const Object* value) {
      if (value == next.As<Object>())
        link.shape = Mixed(link.shape, reinterpret_cast<uint64_t>(key));
    });
  }
  const uint32_t earlier = before.shape == link.shape ? before.like_links : 0;
  link.like_links = std::min(earlier + 1, kMostAlike);
  if (earlier < kMostAlike) return;
  const Shortcut* old = ShortcutFrom(ObjectOf(before));
  if ((old != nullptr && old->links == recording::GraphEdge::kMostRepeats) ||
      !FoldInto(before.place, link.place, link.place)) {
    return;
  }
  Shortcut& shortcut =
      shortcuts_.try_emplace(ObjectOf(before).address(), Shortcut{object, next}).first->second;
  shortcut.to = next;
  ++shortcut.links;
  before.is_private = false;  // No other object is like it now.
  MergeDownTo(before.place.open);
  path_.pop_back();
}

bool Search::FoldItem(const Step& item) {
  Step& holder = path_.back();
  // Most holders have too few items to be worth an entry.
  if (holder.private_items < kMostAlike) {
    ++holder.private_items;
    return false;
  }
  Alike& alike = alike_[Mixed(item.shape, ObjectOf(holder).address(), item.role & kSortOfRole)];
  if (alike.count == kMostAlike) return FoldInto(alike.begin, alike.end, item.place);
  alike = {alike.count + 1, item.place, End()};
  return false;
}

// Only the first of a shape can have found a shared object. So all of these are private, and two of
// one shape were found in the same order.
bool Search::FoldInto(Place begin, Place end, Place copy) {
  if (end.open - begin.open != open_.size() - copy.open ||
      end.kept - begin.kept != kept_.size() - copy.kept) {
    return false;
  }
  while (end.open > begin.open) Absorb(open_[--end.open], PopOpen());
  for (; end.kept > begin.kept; kept_.pop_back()) Absorb(kept_[--end.kept], kept_.back());
  return true;
}

void Search::Absorb(Ref kept, Ref copy) {
  const auto add = [](Fold& sum, const Fold& more) {
    const Range& bounds = more.view_bounds;
    sum.copies += more.copies;
    if (more.view_bytes == 0) return;
    sum.view_bounds = sum.view_bytes == 0 ? bounds
                                          : Range{std::min(sum.view_bounds.begin, bounds.begin),
                                                  std::max(sum.view_bounds.end, bounds.end)};
    sum.view_bytes += more.view_bytes;
  };
  const Range view = ViewOf(copy);
  Fold more{1, view.size(), view};
  if (const auto inner = folds_.extract(copy.address())) add(more, inner.mapped());
  add(folds_[kept.address()], more);
  Drop(copy);
}

// An open object may lead nowhere in the end, but until then it takes memory, which this limits
// too.
Work Search::Ahead() const { return {.names = 2 * (open_.size() + kept_.size())}; }

void Search::Report() {
  task_.Count(
      {.objects = work_.objects - reported_.objects, .items = work_.items - reported_.items});
  reported_ = work_;
}

void Search::CheckRoom() {
  next_check_ = work_.objects + work_.items + kStepsBetweenSums;
  const tracker::Nanoseconds now = Spent();
  checked_at_ = std::min(checked_at_, now);  // It falls when open objects turn out to lead nowhere.
  if (now < checked_at_ + kCostBetweenChecks || is_over_) return;
  checked_at_ = now;
  Report();
  const double left = 1 - task_.ShareUsed(Ahead());
  if (left > 1.0 / (3 << round_)) return;
  is_over_ = ++round_ == kRounds || left <= 0;
  if (is_over_) return GiveUpFrom(0);
  // The innermost object that has taken at least half of this round.
  const tracker::Nanoseconds half = SaturatingSub(now, std::exchange(spent_before_round_, now)) / 2;
  for (size_t depth = path_.size(); depth > 0; --depth) {
    if (path_[depth - 1].spent_before + half <= now)
      return GiveUpFrom(round_ <= kLenientRounds ? depth - 1 : 0);
  }
}

// The objects from there on are left as if they had no further references.
void Search::GiveUpFrom(size_t depth) {
  task_.CutShort();
  if (depth == path_.size()) return;
  waiting_.resize(path_[depth].first_waiting);
  for (; !unread_.empty() && unread_.back().depth >= depth; unread_.pop_back())
    first_unread_[ObjectOf(path_[unread_.back().depth]).address()] = unread_.back().position;
  for (Step& step : std::span(path_).subspan(depth)) {
    step.first_waiting = waiting_.size();
    step.is_private = false;
  }
}

}  // namespace whoholds::hooks::python
