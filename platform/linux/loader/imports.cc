#include "platform/imports.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "platform/linux/loader/elf_tables.h"
#include "platform/linux/loader/relocated.h"
#include "platform/linux/syscall.h"
#include "platform/modules.h"

// dlopen and dlsym go by their return address, so these two entries leave it alone: each asks where
// to go, and jumps. They must be hidden: on aarch64, the GOT cannot hold a local symbol of
// assembly.
extern "C" {
[[gnu::visibility("hidden")]] void whoholds_dlopen_entry();
[[gnu::visibility("hidden")]] void whoholds_dlsym_entry();
void* whoholds_route_dlopen(const char* path);
void* whoholds_route_dlsym();
}
WHOHOLDS_ROUTED_ENTRY(".hidden", "whoholds_dlopen_entry", "whoholds_route_dlopen");
WHOHOLDS_ROUTED_ENTRY(".hidden", "whoholds_dlsym_entry", "whoholds_route_dlsym");

namespace whoholds::platform {
namespace {

struct Hook {
  std::string_view name;  // Ends in a NUL.
  uint64_t exported = 0;  // The shim's definition, if it has one.
  uint64_t entry = 0;     // What the slots are to hold.
  // The rest holds for one pass.
  uint64_t pass = 0;
  uint64_t forward = 0;  // Zero if the hook must not be put in.
  uint64_t usual = 0;    // What the loader would put in the slots.
};

// Everything below is guarded by the loader's list lock.
constexpr size_t kMostHooks = 1024;
std::array<Hook, kMostHooks> hook_storage;
std::span<Hook> hooks;
std::bitset<256> first_letters;
bool redirecting = false;
uint64_t pass = 0;
uint64_t modules_done = 0;  // From the front of the loader's list.
uint64_t loads_seen = 0;
uint64_t unloads_seen = 0;
std::atomic<void*> next_dlopen{nullptr};
std::atomic<void*> next_dlsym{nullptr};

template <typename T>
uint64_t AsAddress(T* pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

Hook* HookNamed(const char* name) {
  if (!first_letters[static_cast<uint8_t>(name[0])]) return nullptr;
  const auto found = std::partition_point(hooks.begin(), hooks.end(), [&](const Hook& hook) {
    return std::strcmp(hook.name.data(), name) < 0;
  });
  return found != hooks.end() && std::strcmp(found->name.data(), name) == 0 ? &*found : nullptr;
}

void ListHooks() {
  const ElfTables own(*ModuleAt(AsAddress(&ListHooks)));
  size_t count = 0;
  const auto add = [&](const char* name, uint64_t entry) {
    first_letters.set(static_cast<uint8_t>(name[0]));
    if (count < kMostHooks)
      hook_storage[count++] = {name, AsAddress(own.AddressOf(own.Find(name))), entry};
  };
  add("dlopen", AsAddress(&whoholds_dlopen_entry));
  add("dlsym", AsAddress(&whoholds_dlsym_entry));
  for (uint32_t i = 1, end = own.SymbolCount(); i < end; ++i) {
    const std::string_view name = own.NameAt(i);
    const Elf64_Sym& symbol = own.SymbolAt(i);
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
        name != "dlopen" && name != "dlsym" && !name.starts_with("whoholds_")) {
      add(own.NameAt(i), AsAddress(own.AddressOf(i)));
    }
  }
  hooks = std::span(hook_storage).first(count);
  std::ranges::sort(hooks, {}, &Hook::name);
  const auto next = [&](const char* name) {
    return own.Find(name) != 0 ? own.AddressOf(own.Find(name)) : FindNextExport(name);
  };
  next_dlopen = next("dlopen");
  next_dlsym = next("dlsym");
}

// A hook may take the place only of the function that it forwards to.
void Resolve(Hook& hook) {
  if (std::exchange(hook.pass, pass) == pass) return;
  const char* name = hook.name.data();
  hook.forward = AsAddress(FindNextExport(name));
  hook.usual = 0;
  bool in_executable = false;
  ForEachModule([&](const Module& module) {
    if (hook.usual != 0 || (module.dynamic == _DYNAMIC && !ShimPrecedesLibc())) return;
    hook.usual = AsAddress(FindExport(module, name));
    in_executable = module.name[0] == '\0';
  });
  // An executable calls its own malloc directly, so only one end of a block's life would be seen.
  // A privately loaded operator new calls malloc, and may be unloaded.
  const bool is_operator = hook.name.starts_with("_Zn") || hook.name.starts_with("_Zd");
  if (in_executable || (hook.usual != hook.forward && hook.usual != hook.exported) ||
      (is_operator && FindHostExport(name) == nullptr)) {
    hook.forward = 0;
  }
}

void WriteSlot(const dl_phdr_info& info, uint64_t slot, uint64_t expected, uint64_t value) {
  bool writable = false;
  bool sealed = false;
  for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    const Range range = Range::Of(info.dlpi_addr + segment.p_vaddr, segment.p_memsz);
    writable |= segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && range.Contains(slot);
    sealed |=
        segment.p_type == PT_GNU_RELRO &&
        Range{RoundDown(range.begin, PageSize()), RoundDown(range.end, PageSize())}.Contains(slot);
  }
  const uint64_t page = RoundDown(slot, PageSize());
  if (!writable || (sealed && Syscall(SYS_mprotect, page, PageSize(), PROT_READ | PROT_WRITE) != 0))
    return;
  std::atomic_ref(*reinterpret_cast<uint64_t*>(slot)).compare_exchange_strong(expected, value);
  if (sealed) Syscall(SYS_mprotect, page, PageSize(), PROT_READ);
}

void UpdateModule(const dl_phdr_info& info, const Module& module) {
  const ElfTables tables(module);
  // Torch has a hundred thousand relocations, too many to read every name.
  static std::bitset<size_t{1} << 14> may_be_hooked;
  may_be_hooked.reset();
  for (const Hook& hook : hooks)
    may_be_hooked.set(tables.Find(hook.name.data()) % may_be_hooked.size());
  for (const auto& relocations : tables.relocations()) {
    for (const Elf64_Rela& relocation : relocations) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      const uint32_t index = ELF64_R_SYM(relocation.r_info);
      const uint64_t slot = module.bias + relocation.r_offset;
      if ((type != processor::kCallSlot &&
           std::ranges::count(processor::kAddressSlots, type) == 0) ||
          index == 0 || slot % 8 != 0 || relocation.r_addend != 0) {
        continue;
      }
      const bool is_defined = tables.SymbolAt(index).st_shndx != SHN_UNDEF;
      if (is_defined && !may_be_hooked[index % may_be_hooked.size()]) continue;
      Hook* hook = HookNamed(tables.NameAt(index));
      if (hook == nullptr) continue;
      Resolve(*hook);
      if (hook->forward == 0) continue;
      const uint64_t now = *reinterpret_cast<const volatile uint64_t*>(slot);
      // A slot that is bound lazily leads back into its module until the first call.
      const bool is_unbound = type == processor::kCallSlot && module.range.Contains(now) &&
                              (!is_defined || AsAddress(tables.AddressOf(index)) == hook->forward);
      const bool changes = redirecting ? now == hook->forward || now == hook->usual || is_unbound
                                       : now == hook->entry;
      const uint64_t wanted = redirecting ? hook->entry : hook->usual;
      if (changes && now != wanted) WriteSlot(info, slot, now, wanted);
    }
  }
}

// Calls `work` with the loader's list lock held. The lock is recursive.
template <typename Work>
void WithModuleList(Work work) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        (*static_cast<Work*>(argument))(*info);
        return 1;
      },
      &work);
}

// Returns false if it met a module that another thread has yet to relocate.
bool UpdateNewModules() {
  struct Progress {
    uint64_t position = 0;
    bool complete = true;
  } progress;
  ++pass;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        Progress& progress = *static_cast<Progress*>(argument);
        if (++progress.position <= modules_done) return 0;
        const auto module = RelocatedModule(*info);
        progress.complete &= module.has_value();
        if (module && module->dynamic != _DYNAMIC) UpdateModule(*info, *module);
        if (progress.complete) modules_done = progress.position;
        return 0;
      },
      &progress);
  return progress.complete;
}

void CatchUp() {
  WithModuleList([](const dl_phdr_info& counts) {
    if (!redirecting || counts.dlpi_adds == loads_seen) return;
    if (std::exchange(unloads_seen, counts.dlpi_subs) != counts.dlpi_subs) modules_done = 0;
    if (UpdateNewModules()) loads_seen = counts.dlpi_adds;
  });
}

void* OpenAndCatchUp(const char* path, int mode) {
  void* library = reinterpret_cast<void* (*)(const char*, int)>(next_dlopen.load())(path, mode);
  if (library != nullptr) CatchUp();
  return library;
}

void SetRedirecting(bool on) {
  WithModuleList([&](const dl_phdr_info&) {
    if (hooks.empty()) ListHooks();
    redirecting = on;
    modules_done = loads_seen = 0;
    UpdateNewModules();
  });
}

}  // namespace

void RedirectImports() { SetRedirecting(true); }
void RestoreImports() { SetRedirecting(false); }

bool CanRedirect(const char* symbol) {
  bool can = false;
  WithModuleList([&](const dl_phdr_info&) {
    if (hooks.empty()) ListHooks();
    Hook* hook = HookNamed(symbol);
    ++pass;
    if (hook != nullptr) Resolve(*hook);
    can = hook != nullptr && hook->forward != 0;
  });
  return can;
}

// A bare name is looked for along the caller's search path, and $ORIGIN is the caller's folder.
// Such a library waits for the next call of either function.
extern "C" [[gnu::used]] void* whoholds_route_dlopen(const char* path) {
  CatchUp();
  const bool is_same_for_any_caller =
      path != nullptr && std::strchr(path, '/') != nullptr && std::strchr(path, '$') == nullptr;
  return is_same_for_any_caller ? reinterpret_cast<void*>(&OpenAndCatchUp) : next_dlopen.load();
}

extern "C" [[gnu::used]] void* whoholds_route_dlsym() {
  CatchUp();
  return next_dlsym.load();
}

}  // namespace whoholds::platform
