// The executable and libraries that are loaded, and their exported symbols.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "platform/range.h"

namespace whoholds::platform {

struct Module {
  Range range;
  uint64_t bias = 0;           // Subtract it from an address to get the one in the file.
  const char* name = nullptr;  // As the loader has it; valid while the module is loaded.
  const void* dynamic = nullptr;
  uint64_t frame_index = 0;  // On Linux, where its .eh_frame_hdr is.
};

// These take no lock and leave dlerror alone.
std::optional<Module> ModuleAt(uint64_t address);
void* FindExport(const Module& module, const char* symbol);
// Whether the module reaches `symbol` through the loader, so that a preloaded one takes its place.
bool ImportsThroughLoader(const Module& module, const char* symbol);
// The absolute path. Allocates.
std::string PathOf(const Module& module);

// Whether the loader looks in the shim before libc, as when it is preloaded or linked directly.
bool ShimPrecedesLibc();
// The first definition, other than the shim's, among the modules up to libc. Those are in every
// module's scope and are never unloaded.
void* FindHostExport(const char* symbol);
// FindNextExport for the time in which the shim is being loaded, when no other thread can change
// the list. It calls nothing that the host could have taken over.
void* FindNextExportAtLoad(const char* symbol);

// These take the loader's list lock, so never call them inside RunExclusive.

// What a hook of that name forwards to, even in a privately loaded library: the definition after
// the shim if that precedes libc and there is one, else the first of all.
void* FindNextExport(const char* symbol);
// In the order of loading, less those that another thread has yet to relocate.
void ForEachModule(absl::FunctionRef<void(const Module&)> visit);

}  // namespace whoholds::platform
