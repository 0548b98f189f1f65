// The functions that a module names without debug information: its exports, and MinGW's symbols.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace whoholds::analysis {

class PeFunctions {
 public:
  // A damaged file yields fewer names, or none.
  explicit PeFunctions(const std::filesystem::path& module);

  // The symbol of the function that holds an offset in the image, or "". The unwind table says
  // where a function begins, so one without a name is not taken for the named one before it.
  std::string SymbolAt(uint32_t offset);

 private:
  struct Section {
    uint32_t begin;
    uint32_t size;
    uint32_t position;
  };
  struct Function {  // RUNTIME_FUNCTION
    uint32_t begin;
    uint32_t end;
    uint32_t unwind;
  };
  struct Name {
    uint64_t position;
    size_t longest;
  };

  // In the file; beyond it for an offset that no section holds.
  uint64_t PositionOf(uint32_t offset) const;
  // Fewer if the file ends first.
  template <typename T>
  std::vector<T> ReadArray(uint64_t position, size_t count);
  template <typename T>
  T Read(uint64_t position);
  void ReadExports(uint32_t directory);
  void ReadSymbols(uint64_t position, uint32_t count);

  std::ifstream file_;
  uint64_t size_ = 0;
  std::vector<Section> sections_;
  std::vector<Function> functions_;
  std::map<uint32_t, Name> names_;
};

}  // namespace whoholds::analysis
