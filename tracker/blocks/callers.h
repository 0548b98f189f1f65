// Tells from the libraries on a stack whose call it was. Stacks are return addresses, innermost
// first.
#pragma once

#include <cstdint>
#include <span>

#include "recording/format/device_format.h"

namespace whoholds::tracker {

// Of memory that the driver was asked for.
recording::Owner OwnerOfCalls(std::span<const uint64_t> stack);

// Whether torch's cache asks the driver itself, and not through an allocator that was plugged in.
bool IsCachesOwnCall(std::span<const uint64_t> stack);

// Whether it is the driver or the runtime that allocates, for its own ends.
bool IsDriversOwn(std::span<const uint64_t> stack);

// Whether the thread is one that torch started, as those of a backward pass are.
bool IsTorchsThread(std::span<const uint64_t> stack);

}  // namespace whoholds::tracker
