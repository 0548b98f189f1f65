// How platform/imports.h learns what to put into the other modules' import slots.
#pragma once

#include <string_view>

#include "platform/imports.h"
#include "platform/modules.h"

namespace whoholds::platform {

struct Redirection {
  // What the module should call in place of `function`, which may be that function.
  void* (*to_hook)(const Module& importer, const char* symbol, void* function) = nullptr;
  // The way back, for the same arguments.
  void* (*to_original)(const Module& importer, const char* symbol, void* function) = nullptr;
  // Anything else that a module needs.
  void (*prepare)(const Module& module, bool is_fresh) = nullptr;
};

// Call once, before RedirectImports.
void SetRedirection(Redirection redirection);

// For a module that has just been loaded. It does nothing unless imports are redirected.
void RedirectImportsOf(const Module& module);
// For those that the loader had yet to bind then. Call it whenever the loader may have finished.
void RedirectNewlyBound();

// Runs `write` while the bytes are writable. False if they could not be made so.
bool Overwrite(void* address, size_t size, absl::FunctionRef<void()> write);

// Whether the system has refused to let an import slot be changed.
bool MissedASlot();

}  // namespace whoholds::platform
