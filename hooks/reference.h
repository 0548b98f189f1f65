// One step in a walk over Python's objects and torch's.
#pragma once

#include <cstdint>
#include <string>

#include "recording/format/holder_format.h"
#include "tracker/blocks/block.h"

namespace whoholds::hooks {

using recording::EdgeKind;

// The address of an object, with what it is in its low bits.
class Ref {
 public:
  enum Kind : uint8_t { kPython, kTensor, kStorage, kNode, kBlock };

  Ref() = default;
  Ref(Kind kind, uint64_t address) : bits_(address | kind) {}
  Ref(Kind kind, const void* address) : Ref(kind, reinterpret_cast<uint64_t>(address)) {}

  Kind kind() const { return static_cast<Kind>(bits_ & 7); }
  uint64_t address() const { return bits_ & ~uint64_t{7}; }
  template <typename T>
  const T* As() const {
    return reinterpret_cast<const T*>(address());
  }

 private:
  uint64_t bits_ = 0;
};

struct Reference {
  Ref target;
  EdgeKind kind = EdgeKind::kReference;
  std::string label;
  bool counted = true;  // It is part of the target's reference count.
};

}  // namespace whoholds::hooks
