#include "platform/modules.h"

#include <link.h>

#include <array>
#include <climits>
#include <span>

#include "platform/linux/loader/elf_tables.h"
#include "platform/linux/loader/listed_modules.h"
#include "platform/linux/loader/relocated.h"
#include "platform/linux/syscall.h"
#include "platform/process.h"

namespace whoholds::platform {

// glibc's dl_find_object, which older headers lack.
struct FoundObject {
  uint64_t flags;
  Range range;
  const link_map* entry;
  uint64_t frame_index;
  std::array<uint64_t, 7> reserved;
};
// Null before glibc 2.35.
[[gnu::weak, gnu::visibility("default")]] int FindObject(
    uint64_t address, FoundObject* out) __asm__("_dl_find_object");

namespace {

Module TablesOnly(uint64_t bias, const void* dynamic) {
  return {.range = {}, .bias = bias, .dynamic = dynamic};
}

// Zero if it has none.
uint64_t DynamicSectionOf(const dl_phdr_info& info) {
  const std::span segments(info.dlpi_phdr, info.dlpi_phnum);
  const auto found = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
  return found != segments.end() ? info.dlpi_addr + found->p_vaddr : 0;
}

// Until `visit` returns true. Only `bias` and `dynamic` are set.
template <typename Visit>
void ForEachUnlocked(Visit visit) {
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (visit(TablesOnly(map->l_addr, map->l_ld))) return;
  }
}

// No lock is needed, since this part of the list never changes.
template <typename Visit>
void ForEachUpToLibc(Visit visit) {
  ForEachUnlocked([&](const Module& module) {
    return visit(module) || FindExport(module, "gnu_get_libc_version") != nullptr;
  });
}

// For all, under the loader's list lock.
template <typename Visit>
void ForEachListed(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        const auto* dynamic = reinterpret_cast<const void*>(DynamicSectionOf(*info));
        return (*static_cast<Visit*>(argument))(TablesOnly(info->dlpi_addr, dynamic)) ? 1 : 0;
      },
      &visit);
}

template <typename ForEach>
void* NextExportAmong(ForEach for_each, const char* symbol) {
  void* found = nullptr;
  bool may_end = !ShimPrecedesLibc();
  for_each([&](const Module& module) {
    may_end |= module.dynamic == _DYNAMIC;
    void* const here = module.dynamic != _DYNAMIC ? FindExport(module, symbol) : nullptr;
    if (here != nullptr && (may_end || found == nullptr)) found = here;
    return here != nullptr && may_end;
  });
  return found;
}

}  // namespace

std::optional<Module> ModuleAt(uint64_t address) {
  if (FindObject == nullptr) return ListedModuleAt(address);
  FoundObject found;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  if (FindObject(address, &found) != 0) return std::nullopt;
  // Of an executable with gaps between its segments, as is usual on aarch64, glibc gives only one.
  if (found.entry == _r_debug.r_map) return ModuleOfEntry(found.entry, address);
  return Module{.range = found.range,
                .bias = found.entry->l_addr,
                .name = found.entry->l_name,
                .dynamic = found.entry->l_ld,
                .frame_index = found.frame_index};
}

void* FindExport(const Module& module, const char* symbol) {
  const ElfTables tables(module);
  return tables.AddressOf(tables.Find(symbol));
}

bool ImportsThroughLoader(const Module& module, const char* symbol) {
  const ElfTables tables(module);
  const uint32_t index = tables.Find(symbol);
  return index != 0 && std::ranges::any_of(tables.relocations(), [&](const auto& all) {
           return std::ranges::any_of(
               all, [&](const Elf64_Rela& entry) { return ELF64_R_SYM(entry.r_info) == index; });
         });
}

std::string PathOf(const Module& module) {
  if (module.name[0] == '/') return module.name;
  if (module.name[0] != '\0') return WorkingDirectory() + "/" + module.name;
  std::array<char, PATH_MAX> path;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int64_t length =
      Syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/exe", path.data(), path.size());
  return {path.data(), static_cast<size_t>(std::max<int64_t>(length, 0))};
}

bool ShimPrecedesLibc() {
  bool found = false;
  ForEachUpToLibc([&](const Module& module) { return found = module.dynamic == _DYNAMIC; });
  return found;
}

void* FindHostExport(const char* symbol) {
  void* found = nullptr;
  ForEachUpToLibc([&](const Module& module) {
    if (module.dynamic != _DYNAMIC) found = FindExport(module, symbol);
    return found != nullptr;
  });
  return found;
}

void* FindNextExport(const char* symbol) {
  return NextExportAmong([](auto visit) { ForEachListed(visit); }, symbol);
}

void* FindNextExportAtLoad(const char* symbol) {
  return NextExportAmong([](auto visit) { ForEachUnlocked(visit); }, symbol);
}

std::optional<Module> RelocatedModule(const dl_phdr_info& info) {
  const auto module = ModuleAt(DynamicSectionOf(info));
  return module && (FindObject != nullptr || LooksRelocated(info, *module)) ? module : std::nullopt;
}

void ForEachModule(absl::FunctionRef<void(const Module&)> visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        if (const auto module = RelocatedModule(*info))
          (*static_cast<decltype(visit)*>(argument))(*module);
        return 0;
      },
      &visit);
}

}  // namespace whoholds::platform
