// What RunExclusive knows of the thread that is inside it.
#pragma once

#include <cstdint>

namespace whoholds::platform {

// The id of a thread of this process that stays alive meanwhile. It takes one system call for each
// entry, however often it is asked.
int64_t EnteredThreadId();

}  // namespace whoholds::platform
