#include "platform/modules.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstring>
#include <span>

#include "platform/linux/syscall.h"
#include "platform/process.h"

namespace whoholds::platform {
namespace {

uint64_t DynamicValue(const Module& module, int64_t tag) {
  for (const auto* entry = static_cast<const Elf64_Dyn*>(module.dynamic);
       entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

template <typename T>
const T* DynamicTable(const Module& module, int64_t tag) {
  const uint64_t value = DynamicValue(module, tag);
  if (value == 0) return nullptr;
  // The loader relocates these entries, except where the section is read-only.
  return reinterpret_cast<const T*>(value < module.bias ? value + module.bias : value);
}

// The index of a defined symbol, through the GNU hash table, or 0.
uint32_t SymbolIndex(const Module& module, const char* symbol) {
  const auto* table = DynamicTable<uint32_t>(module, DT_GNU_HASH);
  const auto* symbols = DynamicTable<Elf64_Sym>(module, DT_SYMTAB);
  const auto* names = DynamicTable<char>(module, DT_STRTAB);
  if (table == nullptr || symbols == nullptr || names == nullptr || table[0] == 0) return 0;
  uint32_t hash = 5381;
  for (const char* c = symbol; *c != '\0'; ++c) hash = (hash * 33) + static_cast<uint8_t>(*c);
  const uint32_t bucket_count = table[0];
  const uint32_t first_hashed = table[1];
  const uint32_t* buckets = table + 4 + (size_t{2} * table[2]);
  const uint32_t* chain = buckets + bucket_count;
  for (uint32_t index = buckets[hash % bucket_count]; index >= first_hashed && index != 0;
       ++index) {
    const uint32_t link = chain[index - first_hashed];
    if ((link | 1) == (hash | 1) && symbols[index].st_shndx != SHN_UNDEF &&
        std::strcmp(names + symbols[index].st_name, symbol) == 0) {
      return index;
    }
    if ((link & 1) != 0) break;
  }
  return 0;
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
  const uint32_t index = SymbolIndex(module, symbol);
  if (index == 0) return nullptr;
  return reinterpret_cast<void*>(module.bias +
                                 DynamicTable<Elf64_Sym>(module, DT_SYMTAB)[index].st_value);
}

bool ImportsThroughLoader(const Module& module, const char* symbol) {
  const uint32_t index = SymbolIndex(module, symbol);
  const auto refers = [&](int64_t table, int64_t size, uint64_t skip) {
    const std::span all(DynamicTable<Elf64_Rela>(module, table),
                        DynamicValue(module, size) / sizeof(Elf64_Rela));
    return std::ranges::any_of(
        all.subspan(std::min<uint64_t>(skip, all.size())),
        [&](const auto& entry) { return ELF64_R_SYM(entry.r_info) == index; });
  };
  return index != 0 && (refers(DT_JMPREL, DT_PLTRELSZ, 0) ||
                        refers(DT_RELA, DT_RELASZ, DynamicValue(module, DT_RELACOUNT)));
}

std::string PathOf(const Module& module) {
  if (module.name[0] == '/') return module.name;
  if (module.name[0] != '\0') return WorkingDirectory() + "/" + module.name;
  std::array<char, PATH_MAX> path;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int64_t length = Syscall(SYS_readlink, "/proc/thread-self/exe", path.data(), path.size());
  return {path.data(), static_cast<size_t>(std::max<int64_t>(length, 0))};
}

void* FindNextExport(const char* symbol) {
  struct Search {
    const char* symbol;
    void* found = nullptr;
    bool past_shim = false;
  } search{symbol};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        Search& search = *static_cast<Search*>(argument);
        for (const Elf64_Phdr& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          const auto* dynamic = reinterpret_cast<const void*>(info->dlpi_addr + segment.p_vaddr);
          if (segment.p_type != PT_DYNAMIC) continue;
          const Module module{.range = {}, .bias = info->dlpi_addr, .dynamic = dynamic};
          if (search.past_shim) search.found = FindExport(module, search.symbol);
          search.past_shim |= dynamic == _DYNAMIC;
        }
        return search.found != nullptr ? 1 : 0;
      },
      &search);
  return search.found;
}

}  // namespace whoholds::platform
