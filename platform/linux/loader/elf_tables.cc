#include "platform/linux/loader/elf_tables.h"

#include <algorithm>

#include "platform/linux/processor.h"

namespace whoholds::platform {
namespace {

struct GnuHash {
  explicit GnuHash(const uint32_t* table)
      : buckets(table + 4 + (size_t{2} * table[2]), table[0]),
        first(table[1]),
        chain(buckets.data() + buckets.size()) {}

  std::span<const uint32_t> buckets;
  uint32_t first;  // Symbols below it are not hashed.
  const uint32_t* chain;
};

// A sanitizer takes over strcmp, and looks up symbols through the shim as it starts.
bool AreSame(const char* first, const char* second) {
  for (; *first != '\0' && *first == *second; ++first) ++second;
  return *first == *second;
}

}  // namespace

ElfTables::ElfTables(const Module& module) : bias_(module.bias) {
  const Elf64_Rela* calls = nullptr;
  const Elf64_Rela* others = nullptr;
  uint64_t call_count = 0;
  uint64_t other_count = 0;
  uint64_t relative_count = 0;
  for (const auto* entry = static_cast<const Elf64_Dyn*>(module.dynamic);
       entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    const uint64_t value = entry->d_un.d_val;
    const auto take = [&]<typename T>(const T*& table) {
      // The loader relocates these entries, except where the section is read-only. There they are
      // as linked: near zero, or in gVisor's vDSO at an address of the kernel's.
      const bool is_relocated = value >= bias_ && static_cast<int64_t>(value) >= 0;
      table = reinterpret_cast<const T*>(is_relocated ? value : value + bias_);
    };
    if (entry->d_tag == DT_SYMTAB) take(symbols_);
    if (entry->d_tag == DT_STRTAB) take(names_);
    if (entry->d_tag == DT_VERSYM) take(versions_);
    if (entry->d_tag == DT_GNU_HASH) take(gnu_hash_);
    if (entry->d_tag == DT_HASH) take(old_hash_);
    if (entry->d_tag == DT_JMPREL) take(calls);
    if (entry->d_tag == DT_RELA) take(others);
    if (entry->d_tag == DT_PLTRELSZ) call_count = value / sizeof(Elf64_Rela);
    if (entry->d_tag == DT_RELASZ) other_count = value / sizeof(Elf64_Rela);
    if (entry->d_tag == DT_RELACOUNT) relative_count = value;
  }
  if (symbols_ == nullptr || names_ == nullptr) {
    gnu_hash_ = old_hash_ = nullptr;
    return;
  }
  if (calls != nullptr) relocations_[0] = {calls, call_count};
  if (others != nullptr)
    relocations_[1] = std::span(others, other_count).subspan(std::min(relative_count, other_count));
}

bool ElfTables::Defines(uint32_t index, const char* name) const {
  constexpr uint16_t kOldVersion = 0x8000;
  return symbols_[index].st_shndx != SHN_UNDEF && AreSame(NameAt(index), name) &&
         (versions_ == nullptr || (versions_[index] & kOldVersion) == 0);
}

uint32_t ElfTables::FindByGnuHash(const char* name) const {
  const GnuHash table(gnu_hash_);
  uint32_t hash = 5381;
  for (const char* c = name; *c != '\0'; ++c) hash = (hash * 33) + static_cast<uint8_t>(*c);
  for (uint32_t index = table.buckets[hash % table.buckets.size()];
       index >= table.first && index != 0; ++index) {
    const uint32_t link = table.chain[index - table.first];
    if ((link | 1) == (hash | 1) && Defines(index, name)) return index;
    if ((link & 1) != 0) break;
  }
  return 0;
}

uint32_t ElfTables::FindByOldHash(const char* name) const {
  uint32_t hash = 0;
  for (const char* c = name; *c != '\0'; ++c) {
    hash = (hash << 4) + static_cast<uint8_t>(*c);
    hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
  }
  const uint32_t* chain = old_hash_ + 2 + old_hash_[0];
  uint32_t index = old_hash_[2 + (hash % old_hash_[0])];
  while (index != 0 && !Defines(index, name)) index = chain[index];
  return index;
}

uint32_t ElfTables::Find(const char* name) const {
  if (gnu_hash_ != nullptr) return gnu_hash_[0] != 0 ? FindByGnuHash(name) : 0;
  return old_hash_ != nullptr && old_hash_[0] != 0 ? FindByOldHash(name) : 0;
}

void* ElfTables::AddressOf(uint32_t index) const {
  if (index == 0) return nullptr;
  const uint64_t address = bias_ + symbols_[index].st_value;
  return ELF64_ST_TYPE(symbols_[index].st_info) == STT_GNU_IFUNC ? processor::Resolve(address)
                                                                 : reinterpret_cast<void*>(address);
}

uint32_t ElfTables::SymbolCount() const {
  if (gnu_hash_ == nullptr) return old_hash_ != nullptr ? old_hash_[1] : 0;
  const GnuHash table(gnu_hash_);
  uint32_t last = table.buckets.empty() ? 0 : std::ranges::max(table.buckets);
  if (last < table.first) return table.first;
  while ((table.chain[last - table.first] & 1) == 0) ++last;
  return last + 1;
}

}  // namespace whoholds::platform
