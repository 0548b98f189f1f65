// mmap and its kin.

#include <sys/mman.h>

#include <cstdarg>

#include "hooks/hook.h"
#include "hooks/libc/real.h"

namespace whoholds::hooks {
namespace {

using tracker::IsLarge;
using tracker::Observe;
using tracker::Tracker;

// MREMAP_DONTUNMAP and MADV_PAGEOUT, which came after Linux 4.18 and its headers.
constexpr int kDontUnmap = 4;
constexpr int kPageOut = 21;

// The kernel refuses anything else, and then nothing is released.
bool IsValid(const void* address, size_t length) {
  constexpr uint64_t kEndOfAddresses = uint64_t{1} << 57;
  const Range range = Range::At(address, length);
  return range.begin % PageSize() == 0 && !range.empty() && range.end <= kEndOfAddresses;
}

void Unmapping(void* address, size_t length) {
  if (IsValid(address, length)) Observe([&](Tracker& t) { t.OnUnmap(Range::At(address, length)); });
}

}  // namespace

WHOHOLDS_HOOK("mmap", void*, Mmap,
              (void* hint, size_t length, int protection, int flags, int fd, off_t offset)) {
  if ((flags & MAP_FIXED) != 0 && (flags & MAP_FIXED_NOREPLACE) == 0) Unmapping(hint, length);
  void* address = real::mmap(hint, length, protection, flags, fd, offset);
  if (address == MAP_FAILED || !IsLarge(length)) return address;
  const tracker::Mapping mapping{
      .descriptor = (flags & MAP_ANONYMOUS) != 0 ? -1 : fd,
      .offset = static_cast<uint64_t>(offset),
      .shared = (flags & MAP_SHARED) != 0,
      .writable = (protection & PROT_WRITE) != 0,
      .reservation = protection == PROT_NONE || (flags & (MAP_NORESERVE | MAP_STACK)) != 0};
  Observe([&](Tracker& t) {
    t.OnMap(Range::At(address, length), mapping);
    if ((flags & MAP_HUGETLB) == 0) return;
    t.Note("huge pages", false, "the kernel's resident figures, and so the peak, omit MAP_HUGETLB");
  });
  return address;
}
WHOHOLDS_ALIAS("mmap64", "mmap");

WHOHOLDS_HOOK("munmap", int, Munmap, (void* address, size_t length)) {
  Unmapping(address, length);
  return real::munmap(address, length);
}

WHOHOLDS_HOOK("mremap", void*, Mremap,
              (void* address, size_t length, size_t new_length, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & (MREMAP_FIXED | kDontUnmap)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  // A length of zero asks for a second view of shared memory.
  const Range old = Range::At(address, length != 0 ? length : new_length);
  const bool stays = length == 0 || (flags & kDontUnmap) != 0;
  recording::BlockId id{};
  if ((flags & MREMAP_FIXED) != 0) Unmapping(target, new_length);
  if (IsValid(address, old.size())) Observe([&](Tracker& t) { id = t.BeforeRemap(old, stays); });
  void* moved = real::mremap(address, length, new_length, flags, target);
  if (id == recording::BlockId{}) return moved;
  Observe([&](Tracker& t) {
    t.AfterMove(id, moved != MAP_FAILED ? Range::At(moved, new_length) : Range{});
  });
  return moved;
}

WHOHOLDS_HOOK("madvise", int, Madvise, (void* address, size_t length, int advice)) {
  const bool discards =
      advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE || advice == kPageOut;
  if (discards && IsLarge(length) && IsValid(address, length)) {
    Observe([&](Tracker& t) { t.OnDiscard(Range::At(address, length)); });
  }
  return real::madvise(address, length, advice);
}

}  // namespace whoholds::hooks
