// Notices a torch that the hooks cannot follow, so that the report can say so.
#pragma once

#include <string_view>

#include "platform/modules.h"
#include "tracker/tracker.h"

namespace whoholds::hooks::torch {

inline constexpr char kAllocateSymbol[] = "_ZN3c109alloc_cpuEm";
inline constexpr char kCopySymbol[] = "_ZN2at6native5copy_ERNS_6TensorERKS1_b";

// Autograd nodes were held by shared_ptr at first, and later by intrusive_ptr.
inline constexpr char kUnpackSymbol[] =
    "_ZNK5torch8autograd13SavedVariable6unpackESt10shared_ptrINS0_4NodeEE";
inline constexpr char kIntrusiveUnpackSymbol[] =
    "_ZNK5torch8autograd13SavedVariable6unpackEN3c1013intrusive_ptrINS0_4NodeENS2_"
    "6detail34intrusive_target_default_null_typeIS4_EEEE";

enum class NodePointer : uint8_t { kUnknown, kShared, kIntrusive };

// Unknown too if backward passes cannot be seen: then autograd graphs must not be judged.
NodePointer NodePointerKind();

// Checks that a library of torch's calls the hooked functions in a way that reaches the hooks.
void NoticeModule(tracker::Tracker& tracker, const platform::Module& module);

void ReportProblem(tracker::Tracker& tracker, std::string_view problem);

}  // namespace whoholds::hooks::torch
