// Names the references that leave an object as a person would type them.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "hooks/python/api.h"
#include "hooks/reference.h"

namespace whoholds::hooks::python {

// A label is only spelt out if it is asked for: most references lead to no block.
using Label = absl::FunctionRef<std::string()>;
// `target` may dangle, so compare it before anything else.
using LabelVisitor = absl::FunctionRef<void(const Object* target, EdgeKind kind, Label label)>;

void ForEachLabel(const Object* object, LabelVisitor visit);

// The variables of a frame, by name. `counted` is false for a borrowed reference.
void ForEachVariable(
    const void* frame,
    absl::FunctionRef<void(const Object* value, const Object* name, bool counted)> visit);

// The cells of a function's closure, by name.
void ForEachCell(const Object* function,
                 absl::FunctionRef<void(const Object* cell, const Object* name)> visit);

// "function load()", "frame of step()", "generator batches()"; empty for other objects.
std::string NameOfCodeHolder(const Object* object);

inline const Object* CodeOfFrame(const void* frame) { return CodeOfFrame(frame, py.layout); }
std::string NameOfCode(const Object* code);

}  // namespace whoholds::hooks::python
