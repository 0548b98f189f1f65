// Reads and writes another process's memory, and finds the functions that its modules export.
#pragma once

#include <elf.h>

#include <cstdint>
#include <string>
#include <vector>

#include "cli/attach/linux/target.h"

namespace whoholds::cli {

// It stays with one program: after an exec, every access fails.
class TargetMemory {
 public:
  explicit TargetMemory(const Target& target);
  TargetMemory(const TargetMemory&) = delete;
  TargetMemory& operator=(const TargetMemory&) = delete;
  ~TargetMemory();

  bool is_open() const { return descriptor_ >= 0; }

  bool Read(uint64_t address, void* out, size_t size) const;
  bool Write(uint64_t address, const void* bytes, size_t size) const;
  template <typename T>
  T ValueAt(uint64_t address) const {
    T value{};
    return Read(address, &value, sizeof value) ? value : T{};
  }
  std::string TextAt(uint64_t address) const;

  // `module` is where the module's first page lies. Zero if it defines no such symbol. The tables
  // are read from memory, since an upgrade may have replaced the file.
  uint64_t FindExport(uint64_t module, const std::string& symbol) const;

  // What is left of the last page of the module's code. It is executable, and in no segment.
  Range FindSpareCode(uint64_t module) const;

 private:
  // At the addresses where they lie. None if there is no 64-bit module there.
  std::vector<Elf64_Phdr> SegmentsOf(uint64_t module) const;

  int descriptor_;
};

}  // namespace whoholds::cli
