// What a heap block is, going by the run-time type information behind its first word. It needs a
// torch::PageCopies.
#pragma once

#include <cstdint>
#include <string>

#include "absl/container/node_hash_map.h"

namespace whoholds::hooks::native {

struct Type {
  enum Counts : uint8_t {
    kNone,
    kInts,  // Two 32-bit counts follow the first word; the owners together hold one weak reference.
    kLongs,  // libc++'s: two words, each one less.
  };

  std::string mangled;  // Empty for a block that has no virtual functions.
  uint64_t vtable = 0;
  Counts counts = kNone;
  bool is_control_block = false;  // A shared_ptr's.
  bool is_in_place = false;       // What it manages lies in the same block.
  bool is_tensor = false;
  bool is_storage = false;

  // Where what it manages begins, or the pointer to that.
  uint64_t HeaderSize() const { return counts == kLongs ? 24 : 16; }
};

class Types {
 public:
  const Type& Of(uint64_t first_word);

 private:
  absl::node_hash_map<uint64_t, Type> by_vtable_;
  Type none_;
};

}  // namespace whoholds::hooks::native
