// What tp_traverse gives for an object with few references, as nearly all have.
#pragma once

#include <array>
#include <span>

#include "hooks/python/api.h"

namespace whoholds::hooks::python {

// Looking at a referent mostly misses the caches, so all of them are fetched side by side.
// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): clearing the items would cost too much.
class FewReferents {
 public:
  static constexpr size_t kMost = 32;

  // False if there are more. A function's code and names are left out: they hold nothing, and are a
  // third of all that a library's objects refer to.
  bool Read(const Object* holder) {
    if (Is(holder, kListFamily | kTupleFamily | kDictFamily) && LengthOf(holder) > kMost)
      return false;
    holder_ = holder;
    const Visitor add = TypeOf(holder) == py.PyFunction_Type ? AddOfFunction : Add;
    return !IsCollectable(holder) || Traverse(holder, add, this) == 0;
  }

  std::span<const Object* const> items() const { return {items_.data(), count_}; }

 private:
  static int Add(const Object* referent, void* self) {
    FewReferents& few = *static_cast<FewReferents*>(self);
    if (few.count_ == kMost) return 1;
    __builtin_prefetch(referent);
    if (referent != nullptr) few.items_[few.count_++] = referent;
    return 0;
  }

  static int AddOfFunction(const Object* referent, void* self) {
    const auto is = [&](size_t field) {
      return referent == Member(static_cast<FewReferents*>(self)->holder_, field);
    };
    const bool is_left_out = is(offset::kFunctionCode) || is(offset::kFunctionName) ||
                             is(offset::kFunctionQualifiedName);
    return is_left_out ? 0 : Add(referent, self);
  }

  const Object* holder_ = nullptr;
  size_t count_ = 0;
  std::array<const Object*, kMost> items_;
};

}  // namespace whoholds::hooks::python
