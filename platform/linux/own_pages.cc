#include "platform/linux/own_pages.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <span>

#include "platform/confinement.h"
#include "platform/linux/syscall.h"
#include "platform/memory.h"

namespace whoholds::platform {
namespace {

// Above the sanitizers' shadow and other mimallocs' hints; below executables and the mmap area.
constexpr uint64_t kPagesBase = 0x2b00'0000'0000;
constexpr uint64_t kFilesBase = 0x2c00'0000'0000;
constexpr uint64_t kAlignment = 32 * kMiB;  // That of a mimalloc segment.

std::atomic<uint64_t> next_pages{kPagesBase};
std::atomic<uint64_t> next_file{kFilesBase};

}  // namespace

void* MapOwnPages(size_t size) {
  const uint64_t hint = next_pages.fetch_add(RoundUp(size + PageSize(), kAlignment));
  const int64_t address = Syscall(SYS_mmap, hint, size, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address < 0) return nullptr;
  // The C++ runtime allocates as it starts, even in a process that is not to be watched.
  if (!IsFilterDue()) Syscall(SYS_madvise, address, size, MADV_NOHUGEPAGE);
  return reinterpret_cast<void*>(address);
}

uint64_t NextFileAddress() { return next_file.fetch_add(4 * kGiB); }

bool IsOwnAddress(uint64_t address) {
  return Range{kPagesBase, next_pages}.Contains(address) ||
         Range{kFilesBase, next_file}.Contains(address);
}

uint64_t ShimResidentBytes() {
  // The range has holes, which mincore refuses. Each mapping starts at the alignment, and the
  // smallest step stays inside the smallest one.
  constexpr uint64_t kSmallestStep = 256 * kKiB;
  const Range range = {kPagesBase, next_pages.load()};
  uint64_t pages = 0;
  std::array<uint8_t, kAlignment / kSmallestPage> flags{};
  for (uint64_t base = range.begin; base < range.end; base += kAlignment) {
    uint64_t done = 0;
    for (uint64_t step = kAlignment; step >= kSmallestStep && done < kAlignment; step /= 2) {
      if (Syscall(SYS_mincore, base + done, step, &flags[done / PageSize()]) == 0) done += step;
    }
    for (const uint8_t flag : std::span(flags).first(done / PageSize())) pages += flag & 1;
  }
  return pages * PageSize();
}

}  // namespace whoholds::platform
