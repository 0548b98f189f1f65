// Which pages a forked child has stopped sharing with its parent.
#pragma once

#include <cstdint>
#include <span>

namespace whoholds::platform {

// Counts the pages that the child alone maps while the parent has a page there too. Zero if the
// system would not say. It opens descriptors, so the shim calls it inside WithOwnDescriptors.
uint32_t CountCopiedPages(int64_t child, int64_t parent, std::span<const uint64_t> addresses);

}  // namespace whoholds::platform
