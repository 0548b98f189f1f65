// A signal that arrives during our work before a sleep would otherwise have cut that sleep short.
#pragma once

#include "absl/functional/function_ref.h"
#include "platform/process.h"

namespace whoholds::hooks {

// The program neither handles nor ignores it.
bool HasDefaultAction(int signal);

// Runs `work`, and says whether the sleep must now end at once with EINTR.
bool IsInterruptedDuring(absl::FunctionRef<void()> work);

// The same for the interpreter's own sleep until a set time.
bool MustInterpreterRetry(platform::Nanoseconds deadline, absl::FunctionRef<void()> work);

}  // namespace whoholds::hooks
