#include "hooks/python/search/sieve.h"

#include <algorithm>

namespace whoholds::hooks::python {
namespace {

// It gives up at so many objects, or so much work on long containers: a few milliseconds.
constexpr size_t kMostMet = 1 << 17;
constexpr uint64_t kMostItems = 1 << 16;
// What so many refer to is on its way from memory before any of that is looked at.
constexpr size_t kHoldersInStep = 64;

}  // namespace

// Returns whether it was new. This and PickHolders take no branch that is hard to predict.
[[gnu::always_inline]] inline bool Sieve::Mark(uint64_t address) {
  const uint8_t mark = marks_.SetIfNone(address, barren_);
  has_failed_ |= ((1U << mark) & ~(1U | (1U << barren_))) != 0;
  return mark == 0;
}

[[gnu::always_inline]] inline void Sieve::Meet(const Object* object) {
  met_[count_] = object;
  count_ += static_cast<size_t>(Mark(reinterpret_cast<uint64_t>(object)));
}

void Sieve::MeetReferents(const Object* holder) {
  FewReferents few;
  if (count_ + FewReferents::kMost >= kMostMet || items_ >= kMostItems) {
    has_failed_ = true;
  } else if (objects_.KindOf(holder) != Objects::Kind::kArray && few.Read(holder)) {
    for (const Object* referent : few.items()) Meet(referent);
  } else {
    const Objects::Reading reading = objects_.ForEachReferent(
        holder, {0, kMostMet}, [&](const Object* referent, uint64_t /*position*/) {
          Meet(referent);
          return count_ + 1 < kMostMet;
        });
    items_ += reading.position / 4;
    has_failed_ |= !reading.is_finished;
  }
}

void Sieve::MeetHidden(const std::vector<Reference>& references) {
  for (const Reference& each : references) {
    if (each.target.kind() == Ref::kBlock || count_ + natives_.size() + 1 >= kMostMet) {
      has_failed_ = true;
    } else if (each.target.kind() == Ref::kPython) {
      Meet(each.target.As<Object>());
    } else if (Mark(each.target.address())) {
      natives_.push_back(each.target);
    }
  }
}

// It also asks for the memory that reading each one's referents will need first.
void Sieve::PickHolders(std::span<const Object* const> met) {
  constexpr uint64_t kLine = 64;
  size_t count = holders_.size();
  holders_.resize(count + met.size());
  for (const Object* object : met) {
    const Objects::Kind kind = objects_.KindOf(object);
    const auto holds = static_cast<uint64_t>(objects_.MayLeadToBlock(object));
    const size_t field = (static_cast<size_t>(kind == Objects::Kind::kDict) * offset::kDictKeys) +
                         (static_cast<size_t>(kind == Objects::Kind::kList) * offset::kListItems);
    const uint64_t has_table = -static_cast<uint64_t>(field != 0);
    const uint64_t rest = (Field<uint64_t>(object, field) & has_table) |
                          ((reinterpret_cast<uint64_t>(object) + (kLine * holds)) & ~has_table);
    __builtin_prefetch(reinterpret_cast<const char*>(rest));
    __builtin_prefetch(reinterpret_cast<const char*>(rest + (kLine * holds)));
    holders_[count] = object;
    count += holds;
  }
  holders_.resize(count);
}

bool Sieve::MarkIfBarren(const Object* holder, tracker::Work& work) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  if (!met_) met_ = std::make_unique_for_overwrite<const Object*[]>(kMostMet);
  holders_.clear();
  natives_.clear();
  count_ = items_ = 0;
  has_failed_ = false;
  MeetReferents(holder);
  size_t picked = 0;
  size_t read = 0;
  size_t described = 0;
  while (!has_failed_ && (picked < count_ || read < holders_.size())) {
    PickHolders({&met_[picked], count_ - picked});
    picked = count_;
    for (const size_t end = std::min(read + kHoldersInStep, holders_.size()); read < end; ++read) {
      MeetReferents(holders_[read]);
      if (!objects_.MayHoldMemory(holders_[read])) continue;
      hidden_.clear();
      objects_.AddHiddenReferences(holders_[read], hidden_);
      MeetHidden(hidden_);
    }
    while (!has_failed_ && described < natives_.size())
      MeetHidden(objects_.native().Describe(natives_[described++]).references);
  }
  if (has_failed_) {
    for (const Object* each : std::span(met_.get(), count_))
      marks_.Set(reinterpret_cast<uint64_t>(each), 0);
    for (const Ref each : natives_) marks_.Set(each.address(), 0);
    work.items += items_ + count_ + (Objects::kItemsToReadNative * described);
    return false;
  }
  for (const Ref each : natives_) objects_.native().Forget(each);
  work += {.objects = holders_.size() + natives_.size(),
           .items = items_ + (Objects::kItemsToReadNative * natives_.size())};
  return true;
}

}  // namespace whoholds::hooks::python
