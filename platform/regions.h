// This process's address space, as the kernel lists it. Call only inside RunExclusive.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "platform/range.h"

namespace whoholds::platform {

struct Region {
  Range range;
  bool readable = false;
  bool writable = false;
  bool shared = false;
  uint64_t offset = 0;
  uint64_t inode = 0;  // Zero for private anonymous memory.
  std::string name;    // A path, "[heap]", "[stack]", or nothing.
};

// In order of address, without the shim's own. Empty if the system will not say.
std::vector<Region> ListRegions();

// Opens the regular file behind a region for the length of the call. False if it has no name any
// more, or another file has taken it.
bool WithFileOf(const Region& region, absl::FunctionRef<void(int descriptor)> use);

// Calls `visit` for each run of private pages that this process has written, resident or swapped.
// If the system will not say, that is the whole range.
void ForEachWrittenRun(Range range, absl::FunctionRef<void(Range)> visit);

// Where the region named "[heap]" ends now.
uint64_t HeapBreak();

// The path of the library or program whose malloc the process uses. Empty for the system's own.
std::string PathOfMalloc();

std::vector<std::string> CommandLine();

// Zeroed pages that cost nothing until they are written, or null. These two are safe anywhere.
void* ReserveOwnMemory(size_t size);
void ZeroOwnMemory(void* pages, size_t size);

// One zeroed page that forked children share with this process, or null.
void* MapFamilyPage();
void UnmapFamilyPage(void* page);

}  // namespace whoholds::platform
