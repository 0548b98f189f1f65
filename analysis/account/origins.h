// What a stack tells of the memory that it allocated. None of this reads a library's symbols.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "analysis/run/run.h"

namespace whoholds::analysis {

// "torch" for any file of that package, "Python" for the interpreter's own, "system libraries" for
// the system's, and otherwise the file's name.
std::string PackageOf(std::string_view path);

// The path of the first library on the stack that is no runtime of C, C++ or CUDA.
std::string CallingLibrary(Run& run, StackRef stack);

// The package whose import made the call, unless the user's code ran in between.
std::optional<std::string> ImportedPackage(Run& run, StackRef stack);

// The main thread's functions, as far as a stack tells.
class RunningCalls {
 public:
  RunningCalls(Run& run, StackRef stack);

  // False if the path starts at a variable of a call that had returned, or was yet to come.
  bool MayHold(const std::string& path) const;

 private:
  std::set<std::string> functions_;  // Empty if they are not known.
};

// What a torch program was doing.
enum class Phase : uint8_t { kNone, kLoading, kForward, kBackward, kOptimizer };
Phase PhaseOf(Run& run, StackRef stack);

// The class of the innermost module that ran, or where that is not known, the line of its
// `forward`.
std::string ModuleOf(Run& run, StackRef stack);

}  // namespace whoholds::analysis
