// The references that leave one Python object: those the collector knows, and those it cannot see.
// Reading them runs no Python code, creates no object and changes no count.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "hooks/python/api.h"
#include "hooks/python/array.h"
#include "hooks/python/few_referents.h"
#include "hooks/reference.h"
#include "hooks/torch/native_objects.h"
#include "tracker/blocks/block_table.h"

namespace whoholds::hooks::python {

// Paths are found to blocks. So an object that the program asks about is taken to own one.
struct StandIn {
  const void* object = nullptr;
  uint64_t block = 0;
};
[[gnu::visibility("hidden")]] inline constinit StandIn stand_in;  // Under the tracker's lock.

class Objects final : public torch::PythonSide {
 public:
  enum class Kind : uint8_t {
    kAtom,  // Holds nothing.
    kPlain,
    kText,
    kByteArray,
    kList,
    kTuple,
    kDict,
    kSet,
    kMemoryView,
    kArray,
    kTensor,
    kStorage,
    kNode,
    kBuffer,  // A standard type with a pointer to its own memory.
    kOpaque,
  };

  static constexpr uint64_t kItemsToReadNative = 20;  // As much work as one of torch's objects.

  Objects(const tracker::BlockTable& blocks, uint64_t min_size)
      : blocks_(blocks), min_size_(min_size), native_(blocks, *this) {}

  [[gnu::always_inline]] Kind KindOf(const Object* object) {
    const Object* type = TypeOf(object);
    auto& slot = kinds_[(reinterpret_cast<uint64_t>(type) * 0x9e3779b97f4a7c15U) >> 54];
    if (slot.first != type) slot = {type, Classify(type)};
    return slot.second;
  }

  // False for the many objects that can lead to no block.
  [[gnu::always_inline]] bool MayLeadToBlock(const Object* object) {
    const Kind kind = KindOf(object);
    // Without branches, which could not be predicted. Another object may be too small for a length.
    const auto is_text = static_cast<uint64_t>(kind == Kind::kText);
    const auto length = Field<uint64_t>(object, is_text * offset::kObjectLength);
    const uint64_t is_barren = static_cast<uint64_t>(kind == Kind::kAtom) |
                               (is_text & static_cast<uint64_t>(length * 4 < min_size_));
    return object == stand_in.object || is_barren == 0;
  }

  // Whether it may have references that the collector cannot see.
  bool MayHoldMemory(const Object* object) {
    const Kind kind = KindOf(object);
    return kind > Kind::kMemoryView || (kind > Kind::kPlain && OwnMemory(object, kind) != 0) ||
           object == stand_in.object;
  }

  // What tp_traverse gives, then the elements of an array of objects, less the objects that can
  // lead to no block. In a long container those count for the positions, though. It calls
  // `visit(referent, position)` for the positions in `part`, until that returns false. Returns the
  // position to go on from, and whether there may be more.
  struct Reading {
    uint64_t position = 0;
    bool is_finished = false;
  };
  template <typename Visit>
  Reading ForEachReferent(const Object* object, Range part, Visit visit);
  void AddReferents(const Object* object, std::vector<Ref>& out);
  void AddHiddenReferences(const Object* object, std::vector<Reference>& out);

  // For an array or a memoryview: its first element and its own bytes.
  Range ViewOf(const Object* object);
  // Where a container keeps its items. For other objects, their own address.
  uint64_t ItemsAddressOf(const Object* object);
  std::string NameOf(const Object* object);

  torch::NativeObjects& native() { return native_; }

  Ref Unwrap(uint64_t word) override;
  // For a pointer that may dangle.
  bool IsLiveObject(uint64_t word) override;
  std::vector<std::string> SavedNames(const std::string& node) override;

 private:
  template <typename Visit>
  Reading ForEachOfAny(const Object* object, Range part, Visit visit);
  static Kind Classify(const Object* type);
  // The address of the memory that it allocated for itself, if that may be large.
  uint64_t OwnMemory(const Object* object, Kind kind) const;
  void AddBlockAt(uint64_t address, EdgeKind kind, std::vector<Reference>& out) const;
  bool IsBorrowed(const Object* wrapper, const Object* referent);
  void AddArrayReferences(const Object* array, std::vector<Reference>& out);
  void AddOpaqueReferences(const Object* object, Kind kind, std::vector<Reference>& out);

  const tracker::BlockTable& blocks_;
  uint64_t min_size_;
  torch::NativeObjects native_;
  std::array<std::pair<const Object*, Kind>, 1024> kinds_{};
  std::vector<const Object*> wrappers_referents_;  // So far, of the one that is being read.
  absl::node_hash_map<std::string, std::vector<std::string>> saved_names_;
  absl::node_hash_map<const Object*, std::vector<Reference>> followed_;
  absl::flat_hash_map<const Object*, int> followed_of_type_;
};

inline uint64_t Objects::OwnMemory(const Object* object, Kind kind) const {
  const auto when = [&](uint64_t bytes, uint64_t address) {
    return bytes >= min_size_ ? address : 0;
  };
  const auto self = reinterpret_cast<uint64_t>(object);
  switch (kind) {
    case Kind::kText:
      return when(LengthOf(object) * 4, self);
    case Kind::kTuple:
      return when(LengthOf(object) * 8, self);
    case Kind::kByteArray:
      return Field<uint64_t>(object, offset::kByteArrayData);
    case Kind::kList:
      return when(Field<uint64_t>(object, offset::kListCapacity) * 8,
                  Field<uint64_t>(object, offset::kListItems));
    case Kind::kDict:
      return when(LengthOf(object) * 64, Field<uint64_t>(object, offset::kDictKeys));
    case Kind::kSet:
      return when(Field<uint64_t>(object, offset::kSetMask) * size_of::kSetEntry,
                  Field<uint64_t>(object, offset::kSetTable));
    default:
      return 0;
  }
}

template <typename Visit>
[[gnu::always_inline]] inline Objects::Reading Objects::ForEachReferent(const Object* object,
                                                                        Range part, Visit visit) {
  FewReferents few;
  if (KindOf(object) > Kind::kMemoryView || stand_in.object != nullptr ||
      !part.Contains(Range{0, FewReferents::kMost}) || !few.Read(object))
    return ForEachOfAny(object, part, visit);
  uint64_t position = 0;
  for (const Object* referent : few.items()) {
    const uint64_t at = position++;
    if (MayLeadToBlock(referent) && !visit(referent, at)) return {position, false};
  }
  return {position, true};
}

template <typename Visit>
[[gnu::noinline]] Objects::Reading Objects::ForEachOfAny(const Object* object, Range part,
                                                         Visit visit) {
  const Kind kind = KindOf(object);
  const bool is_wrapper = kind == Kind::kTensor || kind == Kind::kNode;
  wrappers_referents_.clear();
  constexpr size_t kBatch = FewReferents::kMost;
  std::array<const Object*, kBatch> batch;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  size_t count = 0;
  uint64_t position = 0;  // Of the batch's first.
  const auto stops_in_batch = [&] {
    return std::ranges::any_of(
        std::span(batch).first(std::exchange(count, 0)), [&](const Object* referent) {
          const uint64_t at = position++;
          const bool counts = referent != nullptr && MayLeadToBlock(referent) &&
                              !(is_wrapper && IsBorrowed(object, referent));
          return (counts && !visit(referent, at)) || position >= part.end;
        });
  };
  auto stops_at = [&](const Object* referent) {
    if (position < part.begin) {
      ++position;
      return false;
    }
    __builtin_prefetch(referent);
    batch[count++] = referent;
    return count == kBatch && stops_in_batch();
  };
  const Visitor call = [](const Object* referent, void* argument) {
    return (*static_cast<decltype(stops_at)*>(argument))(referent) ? 1 : 0;
  };
  const bool has_stopped =
      (IsCollectable(object) && Traverse(object, call, &stops_at) != 0) ||
      (kind == Kind::kArray && std::ranges::any_of(Array(object).OwnedObjects(), stops_at)) ||
      stops_in_batch();
  return {position, !has_stopped};
}

}  // namespace whoholds::hooks::python
