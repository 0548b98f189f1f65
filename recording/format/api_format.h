// The records of what a program says about itself through the API.
#pragma once

#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

// Comes before the name of a scope whose copies are meant.
inline constexpr char kIntendedMark = '\1';

// The same frames in other scopes are another stack, so every total by stack is one by scope too.
// Tail: the scopes' names, outermost first.
struct StackScopesRecord {
  static constexpr RecordType kType = RecordType::kFirstOfApi + 0;
  StackId stack{};
  uint32_t reserved = 0;
};

// What the program called a block from that stack, or its owner. Tail: the name.
struct BlockNameRecord {
  static constexpr RecordType kType = RecordType::kFirstOfApi + 1;
  StackId stack{};
  uint32_t is_owner = 0;
};

// A block that was alive when its scope was expected to have left nothing.
// Tail: the scope's name, the block's label, its owner.
struct SurvivorRecord {
  static constexpr RecordType kType = RecordType::kFirstOfApi + 2;
  ProgramTime check{};   // When the check began, which tells it from others.
  ProgramTime time{};    // When it ended. Its snapshot lies between the two.
  uint64_t allowed = 0;  // The bytes that the check lets pass.
  BlockId block{};
  uint64_t size = 0;
  ProgramTime born{};
  StackId stack{};
  Memory memory{};
  Allocator allocator{};
  int8_t device = 0;
  uint8_t reserved = 0;
};
static_assert(sizeof(SurvivorRecord) == 56);

}  // namespace whoholds::recording
