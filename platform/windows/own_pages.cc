#include "platform/windows/own_pages.h"

#include <atomic>

#include "platform/regions.h"
#include "platform/windows/nt.h"

namespace whoholds::platform {
namespace {

// Above other mimallocs' hints, and below the libraries.
constexpr uint64_t kPagesBase = 0x2b00'0000'0000;
constexpr uint64_t kFilesBase = 0x2c00'0000'0000;
constexpr uint64_t kAlignment = 32 * kMiB;  // That of a mimalloc segment.

constinit std::atomic<uint64_t> next_pages{kPagesBase};
constinit std::atomic<uint64_t> next_file{kFilesBase};

void* Allocate(uint64_t at, size_t size, ULONG type) {
  void* address = reinterpret_cast<void*>(at);
  const nt::Status status =
      nt::NtAllocateVirtualMemory(nt::Self(), &address, 0, &size, type, PAGE_READWRITE);
  return nt::Succeeded(status) ? address : nullptr;
}

}  // namespace

void* MapOwnPages(size_t size, uint32_t type) {
  void* pages = Allocate(next_pages.fetch_add(RoundUp(size + PageSize(), kAlignment)), size, type);
  return pages != nullptr ? pages : Allocate(0, size, type | MEM_TOP_DOWN);
}

void UnmapOwnPages(void* pages) {
  size_t size = 0;
  nt::NtFreeVirtualMemory(nt::Self(), &pages, &size, MEM_RELEASE);
}

uint64_t NextFileAddress() {
  constexpr uint64_t kRoom = 4 * kGiB;
  // A second copy of the library may have been here.
  for (int tries = 0; tries < 64; ++tries) {
    const uint64_t address = next_file.fetch_add(kRoom);
    const MEMORY_BASIC_INFORMATION region = nt::RegionAt(address);
    if (region.State == MEM_FREE && region.RegionSize >= kRoom) return address;
  }
  // An executable that is not large-address aware has only 2 GiB.
  void* pages = Allocate(0, 64 * kMiB, MEM_RESERVE | MEM_TOP_DOWN);
  if (pages != nullptr) UnmapOwnPages(pages);
  return reinterpret_cast<uint64_t>(pages);
}

Range OwnPages() { return {kPagesBase, next_pages}; }

bool IsOwnAddress(uint64_t address) {
  return OwnPages().Contains(address) || Range{kFilesBase, next_file}.Contains(address);
}

void* ReserveOwnMemory(size_t size) { return MapOwnPages(size, MEM_RESERVE | MEM_COMMIT); }

void ZeroOwnMemory(void* pages, size_t size) {
  nt::NtFreeVirtualMemory(nt::Self(), &pages, &size, MEM_DECOMMIT);
  Allocate(reinterpret_cast<uint64_t>(pages), size, MEM_COMMIT);
}

void* MapFamilyPage() { return ReserveOwnMemory(PageSize()); }
void UnmapFamilyPage(void* page) { UnmapOwnPages(page); }

}  // namespace whoholds::platform
