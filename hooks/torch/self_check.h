// Notices a torch that the hooks cannot follow, so that the report can say so.
#pragma once

#include <string_view>

#include "platform/modules.h"
#include "tracker/events.h"

namespace whoholds::hooks::torch {

enum class NodePointer : uint8_t { kUnknown, kShared, kIntrusive };

// Unknown too if backward passes cannot be seen: then autograd graphs must not be judged.
NodePointer NodePointerKind();
void SetNodePointerKind(NodePointer kind);

// Checks that a library of torch's calls the hooked functions in a way that reaches the hooks.
void NoticeModule(tracker::Tracker& tracker, const platform::Module& module);

// Says so if the module is a part of a torch that is newer than any that we know.
void NoticeVersion(tracker::Tracker& tracker, const platform::Module& module);

void ReportSuccess(tracker::Tracker& tracker);
void ReportProblem(tracker::Tracker& tracker, std::string_view problem);

}  // namespace whoholds::hooks::torch
