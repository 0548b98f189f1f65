#include "cli/attach/linux/target_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>

namespace whoholds::cli {

TargetMemory::TargetMemory(const Target& target)
    : descriptor_(open(target.ProcPath("mem").c_str(), O_RDWR | O_CLOEXEC)) {}

TargetMemory::~TargetMemory() {
  if (is_open()) close(descriptor_);
}

bool TargetMemory::Read(uint64_t address, void* out, size_t size) const {
  return pread(descriptor_, out, size, static_cast<off_t>(address)) == static_cast<ssize_t>(size);
}

bool TargetMemory::Write(uint64_t address, const void* bytes, size_t size) const {
  return pwrite(descriptor_, bytes, size, static_cast<off_t>(address)) ==
         static_cast<ssize_t>(size);
}

std::string TargetMemory::TextAt(uint64_t address) const {
  std::array<char, 1024> text{};
  return pread(descriptor_, text.data(), text.size() - 1, static_cast<off_t>(address)) > 0
             ? text.data()
             : "";
}

std::vector<Elf64_Phdr> TargetMemory::SegmentsOf(uint64_t module) const {
  const auto header = ValueAt<Elf64_Ehdr>(module);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
    return {};
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  if (!Read(module + header.e_phoff, segments.data(), segments.size() * sizeof(Elf64_Phdr)))
    return {};
  for (Elf64_Phdr& segment : segments) segment.p_vaddr += header.e_type == ET_EXEC ? 0 : module;
  return segments;
}

Range TargetMemory::FindSpareCode(uint64_t module) const {
  Range spare;
  // They come in the order of their addresses.
  for (const Elf64_Phdr& segment : SegmentsOf(module)) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_vaddr < spare.end) spare = {};
    const uint64_t end = segment.p_vaddr + segment.p_memsz;
    if ((segment.p_flags & PF_X) != 0) spare = {end, RoundUp(end, PageSize())};
  }
  return spare;
}

uint64_t TargetMemory::FindExport(uint64_t module, const std::string& symbol) const {
  constexpr int kLongestChain = 10'000;
  const uint64_t bias = ValueAt<Elf64_Ehdr>(module).e_type == ET_EXEC ? 0 : module;
  std::map<int64_t, uint64_t> tables;
  for (const Elf64_Phdr& segment : SegmentsOf(module)) {
    for (uint64_t at = 0; segment.p_type == PT_DYNAMIC && at < segment.p_memsz;
         at += sizeof(Elf64_Dyn)) {
      const auto entry = ValueAt<Elf64_Dyn>(segment.p_vaddr + at);
      if (entry.d_tag == DT_NULL) break;
      tables[entry.d_tag] = entry.d_un.d_ptr + (entry.d_un.d_ptr < bias ? bias : 0);
    }
  }
  const auto [bucket_count, first, filter_words] =
      ValueAt<std::array<uint32_t, 3>>(tables[DT_GNU_HASH]);
  if (bucket_count == 0) return 0;
  uint32_t hash = 5381;
  for (const char c : symbol) hash = (hash * 33) + static_cast<uint8_t>(c);
  const uint64_t buckets = tables[DT_GNU_HASH] + 16 + (uint64_t{8} * filter_words);
  uint64_t index = ValueAt<uint32_t>(buckets + (uint64_t{4} * (hash % bucket_count)));
  for (int i = 0; i < kLongestChain && index >= first && index != 0; ++i, ++index) {
    const auto entry = ValueAt<Elf64_Sym>(tables[DT_SYMTAB] + (index * sizeof(Elf64_Sym)));
    if (entry.st_shndx != SHN_UNDEF && TextAt(tables[DT_STRTAB] + entry.st_name) == symbol)
      return bias + entry.st_value;
    if ((ValueAt<uint32_t>(buckets + (4 * (bucket_count + index - first))) & 1) != 0) break;
  }
  return 0;
}

}  // namespace whoholds::cli
