// Tells the user's own code from the standard library and installed packages.
#pragma once

#include <span>
#include <string_view>

#include "analysis/model.h"

namespace whoholds::analysis {

bool IsInWindowsFolder(std::string_view path);

bool IsLibraryModule(std::string_view module);
bool IsUserCode(const Frame& frame);

// The frame to blame: the innermost of the user's, or else the nearest thing to one. Null only for
// an empty stack.
const Frame* FrameToBlame(std::span<const Frame> stack);

}  // namespace whoholds::analysis
