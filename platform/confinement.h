// Notices a filter of system calls that nobody has vetted. It may kill for any call of the shim's,
// so the shim must then make no more.
#pragma once

#include <cerrno>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace whoholds::platform {

// Why a watch does not begin if VetFilters says no.
inline constexpr int kConfinedError = ENOSYS;
inline constexpr std::string_view kConfinedText =
    "a seccomp filter kills for a system call that whoholds makes";

// Tries the shim's calls in a child process, if there is a filter that has not been vetted. False
// if one of them was fatal.
bool VetFilters();

// Whether this thread has prepared for a filter that no hook has seen since, or began with one that
// is not vetted. No system call.
bool IsFilterDue();
// That, or it has a filter where the process had none. At most one quick system call.
bool MayBeConfined();
// Most events make no system call, and asking would be a third of their cost. So this asks only
// before the first one of `work`. If the answer is yes, it abandons the work as kConfined.
// Call inside RunExclusive.
void AskBeforeFirstCall(absl::FunctionRef<void()> work);
// Whether it has a new filter on top of vetted ones. That is slow to find out, so a busy loop gets
// a true answer only every few milliseconds. Call inside RunExclusive.
bool HasGainedFilter();

}  // namespace whoholds::platform
