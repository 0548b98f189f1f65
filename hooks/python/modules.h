// The modules of sys.modules. Torch brings thousands, and reading about each would be most of a
// small snapshot, so what was learnt is kept until the set of modules changes.
#pragma once

#include <string>
#include <vector>

#include "hooks/python/api.h"

namespace whoholds::hooks::python {

struct Modules {
  struct Named {
    static constexpr size_t kLongestName = 80;

    const Object* module;
    std::string name;
  };

  // Valid until the next call.
  static const Modules& Now();

  // Each module and its globals, and sys.modules itself. Sorted.
  std::vector<uint64_t> addresses;
  // Those that did not come from a library's file, in the order of sys.modules.
  std::vector<Named> uninstalled;
};

bool IsModule(const Object* object);
// Null for anything but a module.
const Object* GlobalsOf(const Object* module);
bool IsUserFile(const Object* path);
bool IsUsersModule(const Object* module, std::string_view name);

}  // namespace whoholds::hooks::python
