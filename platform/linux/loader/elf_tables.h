// The dynamic tables of a loaded module. Nothing here allocates, locks or calls a hooked function.
#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <span>

#include "platform/modules.h"

namespace whoholds::platform {

class ElfTables {
 public:
  explicit ElfTables(const Module& module);

  // The index of a symbol that the module defines, in its default version, or 0.
  uint32_t Find(const char* name) const;
  // Where a call to that symbol goes. Null for index 0.
  void* AddressOf(uint32_t index) const;

  uint32_t SymbolCount() const;
  const Elf64_Sym& SymbolAt(uint32_t index) const { return symbols_[index]; }
  const char* NameAt(uint32_t index) const { return names_ + symbols_[index].st_name; }

  // The relocations that may name a symbol: those of calls, then the others.
  const std::array<std::span<const Elf64_Rela>, 2>& relocations() const { return relocations_; }

 private:
  bool Defines(uint32_t index, const char* name) const;
  uint32_t FindByGnuHash(const char* name) const;
  uint32_t FindByOldHash(const char* name) const;

  uint64_t bias_;
  const Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
  const uint16_t* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* old_hash_ = nullptr;
  std::array<std::span<const Elf64_Rela>, 2> relocations_;
};

}  // namespace whoholds::platform
