// Where a walk starts: every thread's frames, exceptions and thread-locals, and module globals.
#pragma once

#include <vector>

#include "hooks/python/labels.h"
#include "hooks/python/object_marks.h"
#include "hooks/python/objects.h"

namespace whoholds::hooks::python {

// Marks modules, their globals and running frames. A walk goes into none of these: what they hold
// is listed as roots, by a better name.
ObjectMarks MarkRootHolders(uint8_t mark);

struct Root {
  const Object* target;
  EdgeKind kind;
  bool counted;
  Label label;
  // For a local of the user's, or a global of the script while that runs.
  const void* frame = nullptr;
  const Object* name = nullptr;
};

using RootVisitor = absl::FunctionRef<void(const Root&)>;

// Leaves out the globals of libraries unless `with_libraries`, and then those of each module that
// `may_matter` denies.
void ForEachRoot(
    Objects& objects, bool with_libraries, RootVisitor visit,
    absl::FunctionRef<bool(const Object* globals)> may_matter = [](const Object*) { return true; });

}  // namespace whoholds::hooks::python
