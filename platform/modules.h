// The executable and libraries that are loaded, and their exported symbols.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "platform/range.h"

namespace whoholds::platform {

struct Module {
  Range range;
  uint64_t bias = 0;           // Subtract it from an address to get the one in the file.
  const char* name = nullptr;  // As the loader has it; valid while the module is loaded.
  const void* dynamic = nullptr;
};

// These take no lock and leave dlerror alone.
std::optional<Module> ModuleAt(uint64_t address);
void* FindExport(const Module& module, const char* symbol);
// Whether the module reaches `symbol` through the loader, so that a preloaded one takes its place.
bool ImportsThroughLoader(const Module& module, const char* symbol);
// The absolute path. Allocates.
std::string PathOf(const Module& module);

// The first definition in a library that was loaded after the shim, even a privately loaded one.
// It takes the loader's list lock, so never call it inside RunExclusive.
void* FindNextExport(const char* symbol);

}  // namespace whoholds::platform
