#include "analysis/run/module_data.h"

#include <cstdlib>

#include "analysis/run/windows/debug_help.h"

// MSVC's runtime cannot read the names that GCC makes.
#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

namespace whoholds::analysis {

std::string DemangleName(const std::string& name) {
  if (name.starts_with('?')) return Undecorate(name);
#if __has_include(<cxxabi.h>)
  if (char* plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)) {
    std::string text = plain;
    std::free(plain);  // NOLINT(*-no-malloc)
    return text;
  }
#endif
  return name;
}

// Only recordings from Linux have native snapshots, and their modules are not here.
std::unique_ptr<ModuleData> ModuleData::Open(const recording::Module& /*module*/) {
  return std::make_unique<ModuleData>();
}

}  // namespace whoholds::analysis
