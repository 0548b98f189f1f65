// Tells from a program's file whether the library can be preloaded into it. The launcher and the
// exec hooks both ask, so this uses no heap and no lock, leaves errno alone, and works after vfork.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "platform/files.h"
#include "platform/obstacle.h"

namespace whoholds::platform {

// A path of at most the length of a "#!" line. A longer one keeps its end.
using ShortPath = std::array<char, 256>;

struct Executable {
  bool exists = false;  // And may be run. If not, exec will fail by itself.
  Obstacle obstacle = Obstacle::kNone;
  ShortPath binary{};  // What the kernel will really run: for a script, its interpreter.
};

// `good_loader` is one that is known to take the library, and so need not be read.
Executable ExamineExecutable(const char* path, const std::optional<FileIdentity>& good_loader);
// The same for the program that execvp would choose.
Executable ExamineOnPath(const char* name, std::string_view search_path,
                         const std::optional<FileIdentity>& good_loader);

// The interpreter on the "#!" line at the start of a file, or "".
std::string_view InterpreterIn(std::string_view start);

}  // namespace whoholds::platform
