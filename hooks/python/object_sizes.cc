#include "hooks/python/object_sizes.h"

#include <bit>

#include "hooks/python/array.h"

namespace whoholds::hooks::python {
namespace {

// Reading a tensor takes system calls, so only one in this many is read.
constexpr uint64_t kTensorSampling = 32;
constexpr uint64_t kTensorOverhead = 300;
// Two words before an instance, and the values of a handful of attributes.
constexpr uint64_t kManagedAttributes = 64;
constexpr uint64_t kSmallestTable = 8;

// As if nothing was ever removed from it.
uint64_t TableOfDict(const Object* dict) {
  const Object* key = nullptr;
  const Object* value = nullptr;
  int64_t position = 0;
  if (py.PyDict_Next(dict, &position, &key, &value) == 0) return 0;
  const uint64_t slots = std::bit_ceil(std::max((LengthOf(dict) * 3 + 1) / 2, kSmallestTable));
  // From 3.11 on, keys that are strings need no room for their hashes.
  const bool has_hashes = py.layout.minor < 11 || !Is(key, kTextFamily);
  return offset::kKeysIndex + (slots * (slots > 128 ? 2 : 1)) +
         (slots * 2 / 3 * (size_of::kKeyEntry + (has_hashes ? 8 : 0)));
}

}  // namespace

uint64_t ObjectSizes::DataOfTensor(const Object* tensor) {
  if (tensors_++ % kTensorSampling == 0) {
    const Ref inner = objects_.Unwrap(reinterpret_cast<uint64_t>(tensor));
    tensor_bytes_ = inner.address() != 0 ? objects_.native().Describe(inner).view.size() : 0;
  }
  return kTensorOverhead + IfSmall(tensor_bytes_);
}

ObjectSizes::Size ObjectSizes::Of(const Object* object, Objects::Kind kind) {
  using Kind = Objects::Kind;
  const uint64_t flags = FlagsOf(TypeOf(object));
  const uint64_t head = BasicSizeOf(TypeOf(object)) +
                        ((flags & kCollectable) != 0 ? size_of::kLink : 0) +
                        ((flags & kManagedDict) != 0 ? kManagedAttributes : 0);
  const auto with = [&](uint64_t table) { return Size{RoundUp(head, 16) + IfSmall(table)}; };
  switch (kind) {
    case Kind::kText: {
      if (!Is(object, kTextFamily)) return {IfSmall(head + LengthOf(object))};
      const auto [text, width] = RawText(object, py.layout);
      return {IfSmall((width == 1 ? py.layout.ascii_text : py.layout.wide_text) + text.size() + 1)};
    }
    case Kind::kTuple:
      return {IfSmall(head + (8 * LengthOf(object)))};
    case Kind::kByteArray:
      return with(LengthOf(object));
    case Kind::kList:
      return with(8 * Field<uint64_t>(object, offset::kListCapacity));
    case Kind::kDict:
      return with(TableOfDict(object));
    case Kind::kSet: {
      const uint64_t slots = Field<uint64_t>(object, offset::kSetMask) + 1;
      return with(slots > kSmallestTable ? slots * size_of::kSetEntry : 0);
    }
    case Kind::kArray:
      // A view's bytes are its base's.
      return {RoundUp(head, 16),
              Array(object).Base() == nullptr ? IfSmall(objects_.ViewOf(object).size()) : 0};
    case Kind::kTensor:
      return {RoundUp(head, 16), DataOfTensor(object)};
    default:
      return with(0);
  }
}

}  // namespace whoholds::hooks::python
