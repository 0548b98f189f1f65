#include "platform/linux/loader/listed_modules.h"

#include <linux/futex.h>
#include <sys/auxv.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <span>

#include "platform/linux/loader/elf_tables.h"
#include "platform/linux/syscall.h"
#include "platform/memory.h"

namespace whoholds::platform {
namespace {

constexpr size_t kLongestList = 4096;

// The entry that was last met at each place of the list.
constinit std::array<std::atomic<const link_map*>, kLongestList> met_entries{};

// Another thread may free an entry while we stand on it, and its link is then anything. So the
// kernel is asked about each entry that is new at its place.
bool IsEntry(const link_map* entry, size_t place) {
  if (entry == nullptr) return false;
  if (met_entries[place].load(std::memory_order_relaxed) == entry) return true;
  const Range bytes = Range::At(entry, sizeof *entry);
  if (bytes.begin % 8 != 0 || !IsReadable(bytes.begin) || !IsReadable(bytes.end - 1)) return false;
  met_entries[place].store(entry, std::memory_order_relaxed);
  return true;
}

// A library's header lies at its bias. The loader unmaps a library before it takes it off the list.
std::span<const Elf64_Phdr> SegmentsOf(const link_map* entry, uint64_t bias) {
  if (entry == _r_debug.r_map)
    return {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
  if (bias % kSmallestPage != 0 || !IsReadable(bias)) return {};
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(bias);
  if (header.e_ident[EI_MAG0] != ELFMAG0 || header.e_phoff >= kSmallestPage ||
      header.e_phnum > (kSmallestPage - header.e_phoff) / sizeof(Elf64_Phdr)) {
    return {};
  }
  return {reinterpret_cast<const Elf64_Phdr*>(bias + header.e_phoff), header.e_phnum};
}

// The kernel adds zero to the word, atomically.
bool IsWritable(uint64_t address) {
  uint32_t nobody_waits = 0;
  return Syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                 FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) != -EFAULT;
}

}  // namespace

// These two may read an entry that has just been freed, and are made to bear that.
[[gnu::no_sanitize_address]] std::optional<Module> ListedModuleAt(uint64_t address) {
  const link_map* nearest = nullptr;
  uint64_t bias = 0;
  const link_map* entry = _r_debug.r_map;
  for (size_t place = 0; place < kLongestList && IsEntry(entry, place); ++place) {
    if (entry->l_addr <= address && (nearest == nullptr || entry->l_addr > bias)) {
      nearest = entry;
      bias = entry->l_addr;
    }
    entry = entry->l_next;
  }
  return nearest != nullptr ? ModuleOfEntry(nearest, address) : std::nullopt;
}

[[gnu::no_sanitize_address]] std::optional<Module> ModuleOfEntry(const link_map* entry,
                                                                 uint64_t address) {
  Module module{.bias = entry->l_addr, .name = entry->l_name, .dynamic = entry->l_ld};
  module.range = {UINT64_MAX, 0};
  bool is_its_header = false;
  for (const Elf64_Phdr& segment : SegmentsOf(entry, module.bias)) {
    const Range range = Range::Of(module.bias + segment.p_vaddr, segment.p_memsz);
    if (segment.p_type == PT_DYNAMIC)
      is_its_header = range.begin == reinterpret_cast<uint64_t>(module.dynamic);
    if (segment.p_type == PT_LOAD) {
      module.range = {std::min(module.range.begin, range.WholePages().begin),
                      std::max(module.range.end, range.end)};
    }
    if (segment.p_type == PT_GNU_EH_FRAME) module.frame_index = range.begin;
  }
  return is_its_header && module.range.Contains(address) ? std::optional(module) : std::nullopt;
}

// The loader's last step is to make the relocated data read-only. Where there is none to protect,
// the last slot for a call shows it: until then that holds an address as it was linked.
bool LooksRelocated(const dl_phdr_info& info, const Module& module) {
  for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    const Range data = Range::Of(info.dlpi_addr + segment.p_vaddr, segment.p_memsz);
    const Range pages{RoundDown(data.begin, PageSize()), RoundDown(data.end, PageSize())};
    if (segment.p_type == PT_GNU_RELRO && !pages.empty())
      return !IsWritable(pages.begin) || !IsWritable(pages.end - PageSize());
  }
  const std::span<const Elf64_Rela> calls = ElfTables(module).relocations()[0];
  if (calls.empty() || module.bias == 0) return true;
  const uint64_t slot = *reinterpret_cast<const uint64_t*>(module.bias + calls.back().r_offset);
  return slot == 0 || slot >= module.range.size();
}

}  // namespace whoholds::platform
