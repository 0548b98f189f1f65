// Finds modules in the loader's list without its lock. This stands in for _dl_find_object, which
// came with glibc 2.35.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>

#include "platform/modules.h"

namespace whoholds::platform {

// Unlike _dl_find_object, it also finds a module that another thread has yet to relocate.
std::optional<Module> ListedModuleAt(uint64_t address);

// From its headers. Empty if it does not hold the address.
std::optional<Module> ModuleOfEntry(const link_map* entry, uint64_t address);

// Whether the loader has finished writing to the module. Call it under the loader's list lock.
bool LooksRelocated(const dl_phdr_info& info, const Module& module);

}  // namespace whoholds::platform
