// What a module's symbols and debug information say of its variables and types.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "recording/reader.h"

namespace whoholds::analysis {

// A C++ symbol or type as people write it. Any other name stays as it is.
std::string DemangleName(const std::string& name);

// This one knows nothing, as for a module that is gone or was rebuilt.
class ModuleData {
 public:
  struct Global {
    Range range;
    std::string symbol;
  };

  static std::unique_ptr<ModuleData> Open(const recording::Module& module);
  virtual ~ModuleData() = default;

  virtual std::optional<Global> GlobalAt(uint64_t /*address*/) { return std::nullopt; }
  // The name of the member at the offset, or "".
  virtual std::string MemberOf(const std::string& /*type*/, uint64_t /*offset*/) { return ""; }
};

}  // namespace whoholds::analysis
