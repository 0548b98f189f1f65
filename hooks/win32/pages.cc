// VirtualAlloc, VirtualFree and mapped views, at the calls of ntdll that all their forms end in.

#include "hooks/win32/commit_ledger.h"
#include "hooks/win32/hook.h"
#include "platform/windows/mapped_files.h"
#include "platform/windows/paths.h"
#include "tracker/blocks/file_table.h"

namespace whoholds::hooks::win32 {
namespace {

using nt::Status;
using nt::Succeeded;

constexpr ULONG kKeepsPlaceholder = 2;     // MEM_PRESERVE_PLACEHOLDER
constexpr ULONG kIsPlaceholder = 0x40000;  // MEM_RESERVE_PLACEHOLDER

// From the start of the allocation around the address to its end.
Range AllocationAt(uint64_t address, DWORD type) {
  const MEMORY_BASIC_INFORMATION first = nt::RegionAt(address);
  if (first.Type != type) return {};
  Range range{AddressOf(first.AllocationBase), AddressOf(first.BaseAddress)};
  for (auto next = first; next.State != MEM_FREE && next.AllocationBase == first.AllocationBase;
       next = nt::RegionAt(range.end)) {
    range.end += next.RegionSize;
  }
  return range;
}

// An allocator asks for a place or an alignment, and its pages hold old bytes between the blocks
// that it hands out, so its reservation is one pool. In any other, each commit is a block.
void AddPages(Tracker& tracker, Range pages, ULONG type, bool reserves, bool is_pool) {
  CommitLedger& ledger = CommitLedger::Of(tracker);
  if (reserves) {
    if (is_pool) tracker.OnMap(pages, {.reservation = true});
    ledger.OnReserve({pages, tracker.CaptureStack(), is_pool});
  }
  const auto reservation = ledger.ReservationAt(pages.begin);
  if ((type & MEM_COMMIT) == 0 || !reservation) return;
  for (const Range fresh : ledger.Uncommitted(pages)) {
    if (!reservation->is_pool && IsLarge(fresh.size())) tracker.OnMap(fresh, {});
    ledger.OnCommit(fresh, reserves ? reservation->stack : tracker.CaptureStack());
  }
}

template <typename Call>
Status AllocateAndTell(HANDLE process, void** address, size_t* size, ULONG type, bool has_wishes,
                       Call call) {
  if (address == nullptr || size == nullptr || !tracker::IsWatching() || !IsThisProcess(process))
    return call();
  const Range asked = Range::At(*address, *size);
  if ((type & MEM_RESET) != 0 && IsLarge(asked.size())) {
    const Range whole{RoundUp(asked.begin, PageSize()), RoundDown(asked.end, PageSize())};
    Observe([&](Tracker& t) { t.OnDiscard(whole); });
  }
  const Status status = call();
  const bool reserves = (type & MEM_RESERVE) != 0 || asked.begin == 0;
  if (Succeeded(status) && (type & (MEM_RESERVE | MEM_COMMIT)) != 0 &&
      (!reserves || IsLarge(*size))) {
    const bool is_pool = asked.begin != 0 || has_wishes || (type & kIsPlaceholder) != 0;
    Observe([&](Tracker& t) { AddPages(t, Range::At(*address, *size), type, reserves, is_pool); });
  }
  return status;
}

Status AllocatePages(Original<Status(HANDLE, void**, ULONG_PTR, size_t*, ULONG, ULONG)> real,
                     HANDLE process, void** address, ULONG_PTR zero_bits, size_t* size, ULONG type,
                     ULONG protection) {
  return AllocateAndTell(process, address, size, type, false,
                         [&] { return real(process, address, zero_bits, size, type, protection); });
}

Status AllocatePagesEx(Original<Status(HANDLE, void**, size_t*, ULONG, ULONG, void*, ULONG)> real,
                       HANDLE process, void** address, size_t* size, ULONG type, ULONG protection,
                       void* wishes, ULONG count) {
  return AllocateAndTell(process, address, size, type, count != 0, [&] {
    return real(process, address, size, type, protection, wishes, count);
  });
}

void RemovePages(Tracker& tracker, Range asked, ULONG type) {
  CommitLedger& ledger = CommitLedger::Of(tracker);
  const uint64_t page = RoundDown(asked.begin, PageSize());
  const auto known = ledger.ReservationAt(page);
  const Range whole = known ? known->range : AllocationAt(page, MEM_PRIVATE);
  // The system refuses anything else, and then nothing is released.
  const Range pages = asked.empty() ? whole : asked.WholePages();
  if (pages.empty() || !whole.Contains(pages) || pages.begin != page) return;
  const bool releases = type == MEM_RELEASE;
  if (!releases && type != MEM_DECOMMIT && type != (MEM_RELEASE | kKeepsPlaceholder)) return;
  if (!releases && (!known || known->is_pool)) {
    if (IsLarge(pages.size())) tracker.OnDiscard(pages);
  } else {
    tracker.OnUnmap(pages);
  }
  releases ? ledger.OnRelease(pages) : ledger.OnDecommit(pages);
}

Status FreePages(Original<Status(HANDLE, void**, size_t*, ULONG)> real, HANDLE process,
                 void** address, size_t* size, ULONG type) {
  if (address != nullptr && size != nullptr && IsThisProcess(process)) {
    const Range asked = Range::At(*address, *size);
    Observe([&](Tracker& t) { RemovePages(t, asked, type); });
  }
  return real(process, address, size, type);
}

void AddView(Tracker& tracker, Range pages, uint64_t offset, ULONG protection) {
  if (nt::RegionAt(pages.begin).Type != MEM_MAPPED) return;  // An image, which is the loader's.
  const bool copies = (protection & (PAGE_WRITECOPY | PAGE_EXECUTE_WRITECOPY)) != 0;
  tracker::Mapping mapping{
      .offset = offset,
      .shared = !copies,
      .writable = copies || (protection & (PAGE_READWRITE | PAGE_EXECUTE_READWRITE)) != 0};
  Range addresses = pages;
  const std::wstring path = platform::NtPathOfView(pages.begin);
  const nt::Handle file = path.empty() ? nt::Handle() : platform::OpenForAttributes(path);
  if (const auto identity = platform::IdentifyFile(nt::DescriptorOf(file.get()))) {
    mapping.descriptor = nt::DescriptorOf(file.get());
    if (identity->size > offset)
      addresses = pages.Clip(Range::Of(pages.begin, identity->size - offset));
  } else if (!path.empty()) {
    mapping.reservation = true;
    tracker.Note(
        "mapped files", false,
        platform::ToDrivePath(path) + " could not be opened, so its view was not followed");
  }
  tracker.OnMap(addresses, mapping);
  if (!copies) return;
  const tracker::Block& block = *tracker.blocks().Locate(pages.begin).block;
  CommitLedger::Of(tracker).OnCopyOnWriteView(
      pages, block.stack, block.file != nullptr ? block.file->id : recording::FileId{});
}

Status Mapped(Status status, HANDLE process, void* const* address, const int64_t* offset,
              const size_t* size, ULONG protection) {
  if (Succeeded(status) && IsLarge(*size) && IsThisProcess(process)) {
    Observe([&](Tracker& t) {
      AddView(t, Range::At(*address, *size), offset != nullptr ? *offset : 0, protection);
    });
  }
  return status;
}

Status Map(Original<Status(HANDLE, HANDLE, void**, ULONG_PTR, size_t, int64_t*, size_t*, int, ULONG,
                           ULONG)>
               real,
           HANDLE section, HANDLE process, void** address, ULONG_PTR zero_bits, size_t commit,
           int64_t* offset, size_t* size, int inherit, ULONG type, ULONG protection) {
  const Status status =
      real(section, process, address, zero_bits, commit, offset, size, inherit, type, protection);
  return Mapped(status, process, address, offset, size, protection);
}

Status MapEx(
    Original<Status(HANDLE, HANDLE, void**, int64_t*, size_t*, ULONG, ULONG, void*, ULONG)> real,
    HANDLE section, HANDLE process, void** address, int64_t* offset, size_t* size, ULONG type,
    ULONG protection, void* wishes, ULONG count) {
  const Status status =
      real(section, process, address, offset, size, type, protection, wishes, count);
  return Mapped(status, process, address, offset, size, protection);
}

// Any address in a view unmaps all of it.
void Unmapping(HANDLE process, const void* address) {
  if (!IsThisProcess(process)) return;
  Observe([&](Tracker& t) {
    const Range view = AllocationAt(AddressOf(address), MEM_MAPPED);
    t.OnUnmap(view);
    CommitLedger::Of(t).OnUnmap(view.begin);
  });
}

Status Unmap(Original<Status(HANDLE, void*)> real, HANDLE process, void* address) {
  Unmapping(process, address);
  return real(process, address);
}

Status UnmapEx(Original<Status(HANDLE, void*, ULONG)> real, HANDLE process, void* address,
               ULONG flags) {
  Unmapping(process, address);
  return real(process, address, flags);
}

constexpr std::array kPageHooks = {
    Hook{"NtAllocateVirtualMemory", Reach::kAll, kRoutesOf<AllocatePages>},
    Hook{"NtAllocateVirtualMemoryEx", Reach::kAll, kRoutesOf<AllocatePagesEx>},
    Hook{"NtFreeVirtualMemory", Reach::kAll, kRoutesOf<FreePages>},
    Hook{"NtMapViewOfSection", Reach::kAll, kRoutesOf<Map>},
    Hook{"NtMapViewOfSectionEx", Reach::kAll, kRoutesOf<MapEx>},
    Hook{"NtUnmapViewOfSection", Reach::kAll, kRoutesOf<Unmap>},
    Hook{"NtUnmapViewOfSectionEx", Reach::kAll, kRoutesOf<UnmapEx>},
};

}  // namespace

std::span<const Hook> PageHooks() { return kPageHooks; }

}  // namespace whoholds::hooks::win32
