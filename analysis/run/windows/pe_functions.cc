#include "analysis/run/windows/pe_functions.h"

#include <windows.h>

#include <algorithm>

#include "platform/range.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kLongestSymbol = 4096;
constexpr int kMostLinks = 32;

struct UnwindHead {
  uint8_t version_and_flags;
  uint8_t prologue;
  uint8_t codes;
  uint8_t frame;
};

}  // namespace

template <typename T>
std::vector<T> PeFunctions::ReadArray(uint64_t position, size_t count) {
  std::vector<T> items(std::min<size_t>(count, SaturatingSub(size_, position) / sizeof(T)));
  file_.seekg(static_cast<std::streamoff>(std::min(position, size_)));
  file_.read(reinterpret_cast<char*>(items.data()),
             static_cast<std::streamsize>(items.size() * sizeof(T)));
  return items;
}

template <typename T>
T PeFunctions::Read(uint64_t position) {
  const std::vector<T> items = ReadArray<T>(position, 1);
  return items.empty() ? T{} : items.front();
}

PeFunctions::PeFunctions(const std::filesystem::path& module)
    : file_(module, std::ios::binary | std::ios::ate) {
  size_ = std::max<std::streamoff>(file_.tellg(), 0);
  const uint64_t at = static_cast<uint32_t>(Read<IMAGE_DOS_HEADER>(0).e_lfanew);
  const auto headers = Read<IMAGE_NT_HEADERS64>(at);
  const IMAGE_FILE_HEADER& head = headers.FileHeader;
  if (headers.Signature != IMAGE_NT_SIGNATURE || head.Machine != IMAGE_FILE_MACHINE_AMD64) return;
  const uint64_t table =
      at + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) + head.SizeOfOptionalHeader;
  for (const auto& section : ReadArray<IMAGE_SECTION_HEADER>(table, head.NumberOfSections))
    sections_.push_back({section.VirtualAddress, section.SizeOfRawData, section.PointerToRawData});
  const IMAGE_DATA_DIRECTORY* directories = headers.OptionalHeader.DataDirectory;
  const IMAGE_DATA_DIRECTORY& unwind = directories[IMAGE_DIRECTORY_ENTRY_EXCEPTION];
  functions_ =
      ReadArray<Function>(PositionOf(unwind.VirtualAddress), unwind.Size / sizeof(Function));
  ReadExports(directories[IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress);
  ReadSymbols(head.PointerToSymbolTable, head.NumberOfSymbols);
}

uint64_t PeFunctions::PositionOf(uint32_t offset) const {
  for (const Section& section : sections_) {
    if (Range::Of(section.begin, section.size).Contains(offset))
      return uint64_t{section.position} + (offset - section.begin);
  }
  return size_;
}

void PeFunctions::ReadExports(uint32_t directory) {
  const auto exports = Read<IMAGE_EXPORT_DIRECTORY>(PositionOf(directory));
  const auto starts =
      ReadArray<uint32_t>(PositionOf(exports.AddressOfFunctions), exports.NumberOfFunctions);
  const auto names = ReadArray<uint32_t>(PositionOf(exports.AddressOfNames), exports.NumberOfNames);
  const auto indexes = ReadArray<uint16_t>(PositionOf(exports.AddressOfNameOrdinals), names.size());
  for (size_t i = 0; i < indexes.size(); ++i) {
    if (indexes[i] < starts.size())
      names_.emplace(starts[indexes[i]], Name{PositionOf(names[i]), kLongestSymbol});
  }
}

void PeFunctions::ReadSymbols(uint64_t position, uint32_t count) {
  const auto symbols = ReadArray<IMAGE_SYMBOL>(position, count);
  const uint64_t strings = position + (uint64_t{count} * sizeof(IMAGE_SYMBOL));
  for (size_t i = 0; i < symbols.size(); i += 1 + symbols[i].NumberOfAuxSymbols) {
    const IMAGE_SYMBOL& symbol = symbols[i];
    const auto section = static_cast<size_t>(symbol.SectionNumber - 1);
    if (!ISFCN(symbol.Type) || section >= sections_.size()) continue;
    names_.emplace(sections_[section].begin + symbol.Value,
                   symbol.N.Name.Short != 0
                       ? Name{position + (i * sizeof symbol), sizeof symbol.N.ShortName}
                       : Name{strings + symbol.N.Name.Long, kLongestSymbol});
  }
}

std::string PeFunctions::SymbolAt(uint32_t offset) {
  const auto next = std::ranges::upper_bound(functions_, offset, {}, &Function::begin);
  if (next == functions_.begin() || offset >= std::prev(next)->end) return "";
  // The compiler splits a function, and each further piece leads back to the first.
  Function function = *std::prev(next);
  for (int links = 0; links < kMostLinks; ++links) {
    uint32_t earlier = function.unwind - 1;
    if ((function.unwind & 1) == 0) {
      const auto head = Read<UnwindHead>(PositionOf(function.unwind));
      if (((head.version_and_flags >> 3) & UNW_FLAG_CHAININFO) == 0) break;
      earlier = function.unwind + sizeof head + RoundUp(2 * head.codes, 4);
    }
    function = Read<Function>(PositionOf(earlier));
  }
  const auto name = names_.find(function.begin);
  if (name == names_.end()) return "";
  const std::vector<char> letters = ReadArray<char>(name->second.position, name->second.longest);
  return {letters.begin(), std::ranges::find(letters, '\0')};
}

}  // namespace whoholds::analysis
