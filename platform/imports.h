// Does for a shim that was not preloaded what the loader does for one that was: points the other
// modules' import slots at the functions that the shim exports.
//
// All of these take the loader's list lock, so never call them inside RunExclusive.
#pragma once

namespace whoholds::platform {

// Until RestoreImports, modules that are loaded later get the same.
void RedirectImports();
void RestoreImports();

// Whether calls to one of the shim's exports reach it once imports are redirected. They do not if
// the executable has its own, or a library that was linked ahead of the shim.
bool CanRedirect(const char* symbol);

}  // namespace whoholds::platform
