#include "analysis/run/user_code.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "recording/installed_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::IsInInstalledPackage;
using recording::IsInstalledPython;
using recording::IsWindowsPath;

// Lower is better.
int Rank(const Frame& frame) {
  if (frame.user) return frame.file.starts_with('<') ? 1 : 0;
  if (frame.python && IsInInstalledPackage(frame.file))
    return known::HasOneOf(frame.file, known::kFrameworkFolders) ? 3 : 2;
  if (frame.python) return 4;
  return IsLibraryModule(frame.module) ? 6 : 5;
}

}  // namespace

bool IsInWindowsFolder(std::string_view path) {
  const std::string start(path.substr(0, 16));
  return IsWindowsPath(path) && absl::StartsWithIgnoreCase(start.substr(2), "/windows/") &&
         !absl::StartsWithIgnoreCase(start.substr(2), "/windows/temp/");
}

bool IsLibraryModule(std::string_view module) {
  return module.empty() || known::IsInstalledLibrary(module) || known::IsInterpreter(module) ||
         IsInWindowsFolder(module) ||
         (IsWindowsPath(module) && known::HasOneOf(module, known::kWindowsLibraryFolders));
}

bool IsUserCode(const Frame& frame) {
  const std::string& file = frame.file;
  if (file.empty() || IsInstalledPython(file)) return false;
  if (frame.python) {
    // The script that pip writes for a package's command.
    const bool is_command = (absl::StrContains(file, "/bin/") && !file.ends_with(".py")) ||
                            file.ends_with(".exe/__main__.py");
    return !is_command && !known::IsCompiledByTorch(file);
  }
  return !IsLibraryModule(frame.module) &&
         !known::StartsWithOneOf(file, known::kSystemSourceRoots) &&
         !known::HasOneOf(file, known::kToolchainFolders);
}

const Frame* FrameToBlame(std::span<const Frame> stack) {
  return stack.empty() ? nullptr : &*std::ranges::min_element(stack, {}, Rank);
}

}  // namespace whoholds::analysis
