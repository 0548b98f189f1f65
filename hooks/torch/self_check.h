// Notices a torch that the hooks cannot follow, so that the report can say so.
#pragma once

#include <string_view>

#include "platform/modules.h"
#include "tracker/tracker.h"

namespace whoholds::hooks::torch {

inline constexpr char kAllocateSymbol[] = "_ZN3c109alloc_cpuEm";
inline constexpr char kCopySymbol[] = "_ZN2at6native5copy_ERNS_6TensorERKS1_b";

// Checks that a library of torch's calls the hooked functions in a way that reaches the hooks.
void NoticeModule(tracker::Tracker& tracker, const platform::Module& module);

void ReportProblem(tracker::Tracker& tracker, std::string_view problem);

}  // namespace whoholds::hooks::torch
