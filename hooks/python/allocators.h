// A CPython without the GIL takes even its largest objects from a mimalloc of its own, which passes
// no hook. So there its allocators are wrapped, as tracemalloc does it.
#pragma once

#include "hooks/python/interpreter.h"

namespace whoholds::hooks::python {

// Call it once, outside RunExclusive, when the interpreter has started. The wrappers then stay.
void WrapAllocators(const Interpreter& interpreter);

}  // namespace whoholds::hooks::python
