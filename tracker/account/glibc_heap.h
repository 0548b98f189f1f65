// Reads the heaps of glibc's malloc from copies of their pages. Asking malloc itself would take its
// locks, and it cannot say which of its free memory is resident.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "tracker/blocks/memory_reader.h"

namespace whoholds::tracker::glibc {

// The heaps of threads have this size, and are aligned to it. The main thread's ends at the break.
inline constexpr uint64_t kThreadHeapSize = 64 * kMiB;

// What a block of that size takes in a heap.
constexpr uint64_t ChunkSize(uint64_t size) {
  return std::max<uint64_t>(RoundUp(size + 8, 16), 32);
}

// Empty unless a thread's heap begins at that address. One arena may have several.
std::optional<uint64_t> ArenaOfThreadHeap(MemoryReader& reader, uint64_t address);

// The size of the block that malloc mapped by itself at that address, or zero.
uint64_t MappedChunkAt(MemoryReader& reader, uint64_t address);

// Adds up `count` over the chunks that are in use. Those that wait in a thread's cache or a fast
// bin look the same. Empty if the chain of chunks breaks, as it may while another thread changes
// it.
std::optional<uint64_t> SumOfUsedChunks(MemoryReader& reader, Range heap,
                                        absl::FunctionRef<uint64_t(Range)> count);

}  // namespace whoholds::tracker::glibc
