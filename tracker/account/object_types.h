// Tells the types of small objects from a sample of the interpreter's memory. That needs no
// reference to them, so it also works for those that an extension has leaked.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"

namespace whoholds::tracker {

struct Core;

// Takes the address of something that the interpreter allocated. Empty if it is no live object.
using NameTypeAt = absl::FunctionRef<std::string(uint64_t)>;

// Of the objects that imports did not make.
void RecordObjectTypes(Core& core, NameTypeAt name_at);

}  // namespace whoholds::tracker
