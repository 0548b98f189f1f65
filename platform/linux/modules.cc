#include "platform/modules.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <span>

#include "platform/linux/elf_tables.h"
#include "platform/linux/x86_64/syscall.h"
#include "platform/process.h"

namespace whoholds::platform {
namespace {

Module TablesOnly(uint64_t bias, const void* dynamic) {
  return {.range = {}, .bias = bias, .dynamic = dynamic};
}

// Until `visit` returns true. No lock is needed, since this part of the list never changes.
template <typename Visit>
void ForEachUpToLibc(Visit visit) {
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    const Module module = TablesOnly(map->l_addr, map->l_ld);
    if (visit(module) || FindExport(module, "gnu_get_libc_version") != nullptr) return;
  }
}

// The same for all. Only `bias` and `dynamic` are set.
template <typename Visit>
void ForEachListed(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        for (const Elf64_Phdr& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (segment.p_type != PT_DYNAMIC) continue;
          const auto* dynamic = reinterpret_cast<const void*>(info->dlpi_addr + segment.p_vaddr);
          return (*static_cast<Visit*>(argument))(TablesOnly(info->dlpi_addr, dynamic)) ? 1 : 0;
        }
        return 0;
      },
      &visit);
}

}  // namespace

std::optional<Module> ModuleAt(uint64_t address) {
  dl_find_object found;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return std::nullopt;
  return Module{.range = {reinterpret_cast<uint64_t>(found.dlfo_map_start),
                          reinterpret_cast<uint64_t>(found.dlfo_map_end)},
                .bias = found.dlfo_link_map->l_addr,
                .name = found.dlfo_link_map->l_name,
                .dynamic = found.dlfo_link_map->l_ld};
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
  const int64_t length = Syscall(SYS_readlink, "/proc/thread-self/exe", path.data(), path.size());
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
  void* found = nullptr;
  bool may_end = !ShimPrecedesLibc();
  ForEachListed([&](const Module& module) {
    may_end |= module.dynamic == _DYNAMIC;
    void* const here = module.dynamic != _DYNAMIC ? FindExport(module, symbol) : nullptr;
    if (here != nullptr && (may_end || found == nullptr)) found = here;
    return here != nullptr && may_end;
  });
  return found;
}

void ForEachModule(absl::FunctionRef<void(const Module&)> visit) {
  ForEachListed([&](const Module& listed) {
    if (const auto module = ModuleAt(reinterpret_cast<uint64_t>(listed.dynamic))) visit(*module);
    return false;
  });
}

}  // namespace whoholds::platform
