// Finds the user's variables that will never be read again, and that are safe to drop.

#pragma once

#include <optional>

#include "absl/container/node_hash_map.h"
#include "hooks/python/bytecode.h"
#include "hooks/python/classes.h"
#include "hooks/python/objects.h"
#include "tracker/effort/task.h"
#include "tracker/holders/holder_graph.h"

namespace whoholds::hooks::python {

// For the length of one walk.
class DeadVariables {
 public:
  DeadVariables(Objects& objects, Classes& classes, tracker::Task& task)
      : objects_(objects), classes_(classes), task_(task) {}

  // Of a local of that frame, or of a global if the frame is the script's own. Empty if the
  // variable may be read again, in any way that can be seen.
  std::optional<tracker::DeadVariable> Judge(const void* frame, const Object* name,
                                             const Object* value);

 private:
  bool MayBeGuard(const Object* value);

  Objects& objects_;
  Classes& classes_;
  tracker::Task& task_;
  absl::node_hash_map<const Object*, std::optional<Bytecode>> codes_;
};

}  // namespace whoholds::hooks::python
