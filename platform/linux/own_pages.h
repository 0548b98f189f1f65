// Address space for the shim, far from where the kernel places the host's mappings, so that ours
// never land in a hole that the host means to fill again.
#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/range.h"

namespace whoholds::platform {

// Zeroed private pages at a multiple of 32 MiB, or null.
void* MapOwnPages(size_t size);

// An address with room to grow behind it, for a file's mapping.
uint64_t NextFileAddress();

// Whether either of them has handed it out.
bool IsOwnAddress(uint64_t address);

}  // namespace whoholds::platform
