// One module's debug information, through DbgHelp.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "analysis/model.h"

namespace whoholds::analysis {

// "c10::alloc_cpu" for one of MSVC's names.
std::string Undecorate(const std::string& symbol);

class DebugHelp {
 public:
  // Looks for a PDB beside the module and where the module names one, and asks no symbol server.
  explicit DebugHelp(const std::filesystem::path& module);
  DebugHelp(const DebugHelp&) = delete;
  DebugHelp& operator=(const DebugHelp&) = delete;
  ~DebugHelp();

  // The functions and lines at an offset in the image, innermost first. The last is not inlined,
  // and has what is known of it, which may be nothing.
  std::vector<Frame> FramesAt(uint64_t offset);

 private:
  uint64_t base_ = 0;  // Zero if the module could not be loaded.
};

}  // namespace whoholds::analysis
