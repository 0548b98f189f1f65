// Our own list of the loaded modules, so that looking one up takes none of the loader's locks.
#pragma once

#include <windows.h>

#include <span>
#include <string_view>

#include "platform/modules.h"

namespace whoholds::platform {

struct ModuleListener {
  // None of the module's code has run. Wine has bound its imports by then, but Microsoft documents
  // that Windows has not.
  void (*loaded)(const Module&) = nullptr;
  // Its last code has run, and it is still mapped.
  void (*unloaded)(const Module&) = nullptr;
};

// Call once, from DllMain. Until then no module is known. False if the loader will not tell of
// changes.
bool FollowModules(ModuleListener listener);

// ntdll.
const void* SystemLibrary();

// Without the folder, and whatever the letters' case.
bool IsNamed(const Module& module, std::string_view file_name);
bool NameStartsWith(const Module& module, std::string_view prefix);

template <typename T>
T* InImage(const Module& module, uint64_t offset) {
  return reinterpret_cast<T*>(module.range.begin + offset);
}

// One of the image's IMAGE_DIRECTORY_ENTRY_* tables, as offsets. Empty if it has none.
Range TableOf(const Module& module, int entry);

}  // namespace whoholds::platform
