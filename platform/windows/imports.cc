#include <algorithm>
#include <atomic>
#include <span>

#include "platform/windows/import_slots.h"
#include "platform/windows/module_table.h"
#include "platform/windows/nt.h"

namespace whoholds::platform {
namespace {

using Choose = decltype(Redirection::to_hook);

constinit Redirection redirection;
constinit std::atomic<bool> is_redirecting{false};
constinit std::atomic<bool> missed_a_slot{false};
constinit std::atomic<bool> has_unbound_modules{false};
constinit SRWLOCK write_lock = SRWLOCK_INIT;

// `names` and `slots` are the offsets of two tables that run side by side.
void ChangeSlots(const Module& module, uint64_t names, uint64_t slots, Choose choose) {
  if (names == 0 || slots == 0) return;
  for (; *InImage<uint64_t>(module, names) != 0; names += 8, slots += 8) {
    const uint64_t name = *InImage<uint64_t>(module, names);
    void** slot = InImage<void*>(module, slots);
    const auto now = reinterpret_cast<uint64_t>(*slot);
    // An ordinal, or a delayed slot that still leads to its own stub.
    if (name >= module.range.size() || module.range.Contains(now)) continue;
    void* wanted = choose(module, InImage<char>(module, name + sizeof(WORD)), *slot);
    if (wanted != *slot && !Overwrite(slot, 8, [&] { std::atomic_ref(*slot).store(wanted); }))
      missed_a_slot = true;
  }
}

std::span<const IMAGE_IMPORT_DESCRIPTOR> ImportsOf(const Module& module) {
  const Range table = TableOf(module, IMAGE_DIRECTORY_ENTRY_IMPORT);
  if (table.empty()) return {};
  const auto* first = InImage<IMAGE_IMPORT_DESCRIPTOR>(module, table.begin);
  size_t count = 0;
  while (first[count].Name != 0) ++count;
  return {first, count};
}

// Until the loader binds a slot, it holds the same as the table of names.
bool IsBound(const Module& module) {
  return std::ranges::all_of(ImportsOf(module), [&](const IMAGE_IMPORT_DESCRIPTOR& each) {
    if (each.OriginalFirstThunk == 0 || each.FirstThunk == 0) return true;
    const auto* slot = InImage<const volatile uint64_t>(module, each.FirstThunk);
    for (const auto* name = InImage<uint64_t>(module, each.OriginalFirstThunk); *name != 0;
         ++name) {
      if (*slot++ == *name) return false;
    }
    return true;
  });
}

void ChangeImports(const Module& module, Choose choose) {
  if (module.range.Contains(reinterpret_cast<uint64_t>(&ChangeSlots))) return;
  // The loader would overwrite a hook, and meanwhile it needs the slots' page as it has set it.
  if (!IsBound(module)) {
    has_unbound_modules = true;
    return;
  }
  for (const IMAGE_IMPORT_DESCRIPTOR& each : ImportsOf(module))
    ChangeSlots(module, each.OriginalFirstThunk, each.FirstThunk, choose);
  // Those that are bound later go through GetProcAddress.
  if (const Range table = TableOf(module, IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT); !table.empty()) {
    for (const auto* each = InImage<IMAGE_DELAYLOAD_DESCRIPTOR>(module, table.begin);
         each->DllNameRVA != 0 && each->Attributes.RvaBased != 0; ++each) {
      ChangeSlots(module, each->ImportNameTableRVA, each->ImportAddressTableRVA, choose);
    }
  }
}

}  // namespace

bool Overwrite(void* address, size_t size, absl::FunctionRef<void()> write) {
  constexpr DWORD kExecutable =
      PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  AcquireSRWLockExclusive(&write_lock);
  // Another thread may be running code on the same page.
  const bool is_code =
      (nt::RegionAt(reinterpret_cast<uint64_t>(address)).Protect & kExecutable) != 0;
  ULONG before = 0;
  const bool is_writable = nt::Succeeded(nt::NtProtectVirtualMemory(
      nt::Self(), &address, &size, is_code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &before));
  if (is_writable) {
    write();
    nt::NtProtectVirtualMemory(nt::Self(), &address, &size, before, &before);
    if (is_code) FlushInstructionCache(nt::Self(), address, size);
  }
  ReleaseSRWLockExclusive(&write_lock);
  return is_writable;
}

bool MissedASlot() { return missed_a_slot; }

void SetRedirection(Redirection wanted) { redirection = wanted; }

void RedirectImportsOf(const Module& module) {
  if (!is_redirecting) return;
  ChangeImports(module, redirection.to_hook);
  redirection.prepare(module, true);
}

void RedirectNewlyBound() {
  if (!is_redirecting || !has_unbound_modules.exchange(false)) return;
  const nt::LastErrorKept kept;
  ForEachModule([](const Module& module) { ChangeImports(module, redirection.to_hook); });
}

void RedirectImports() {
  const nt::LastErrorKept kept;
  is_redirecting = true;
  ForEachModule([](const Module& module) {
    ChangeImports(module, redirection.to_hook);
    redirection.prepare(module, false);
  });
}

void RestoreImports() {
  const nt::LastErrorKept kept;
  is_redirecting = false;
  ForEachModule([](const Module& module) { ChangeImports(module, redirection.to_original); });
}

// Every C runtime, even one that is linked in, gets its memory from the system's heaps.
bool CanRedirect(const char* /*symbol*/) { return true; }

}  // namespace whoholds::platform
