// The modules that the loader lists and has finished with.
#pragma once

#include <link.h>

#include <optional>

#include "platform/modules.h"

namespace whoholds::platform {

// For a callback of dl_iterate_phdr. Empty while another thread has yet to relocate the module.
std::optional<Module> RelocatedModule(const dl_phdr_info& info);

}  // namespace whoholds::platform
