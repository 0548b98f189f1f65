// Connects the hooks to the loader.
#pragma once

#include <string_view>

namespace whoholds::hooks::win32 {

// Call once, from DllMain. No hook is in place until platform::RedirectImports.
void PrepareHooks();

// New processes get the library too, with this hand-off. It must stay valid.
void FollowChildren(std::string_view handoff);

// Completes the recording. Hooks go on working after it.
void Ending();

}  // namespace whoholds::hooks::win32
