// What advice needs to know of an object's class: whose it is, and whether it can be closed.

#pragma once

#include <cstdint>
#include <string>

#include "absl/container/node_hash_map.h"
#include "hooks/python/api.h"

namespace whoholds::hooks::python {

// For the length of one walk, since a class may be freed.
class Classes {
 public:
  struct Traits {
    std::string package;  // The first part of its module's name; empty for a built-in class.
    uint8_t methods = 0;  // recording::Method, also those of its bases.
  };
  const Traits& Of(const Object* type);

 private:
  absl::node_hash_map<const Object*, Traits> known_;
};

}  // namespace whoholds::hooks::python
