#include "analysis/run/paths.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "recording/installed_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

bool IsInStandardLibrary(std::string_view relative) {
  return known::IsOneOf(relative.substr(0, relative.find_first_of("/.")), known::kStandardModules);
}

// "C:/python_embeded/python313.zip", beside python313.dll.
std::string ArchiveOf(const recording::Recording& recording) {
  for (const auto& [id, module] : recording.modules) {
    const std::string& path = module.path;
    if (path.ends_with(".dll") && absl::StartsWith(path.substr(path.rfind('/') + 1), "python31"))
      return path.substr(0, path.size() - 3) + "zip";
  }
  return "";
}

}  // namespace

void TidyWindowsPaths(recording::Recording& recording) {
  if (!recording::IsWindowsPath(recording.directory)) return;
  const std::string archive = ArchiveOf(recording);
  for (auto& [id, code] : recording.codes) {
    std::string& file = code.file;
    if (file.empty() || file.starts_with('<')) continue;
    std::ranges::replace(file, '\\', '/');
    if (file.starts_with("//?/") && file.find(':') == 5) file.erase(0, 4);
    if (!recording::IsAbsolutePath(file)) {
      // The embeddable package, which portable apps bring, has its library under relative names.
      const bool is_archived = !archive.empty() && IsInStandardLibrary(file);
      file = absl::StrCat(is_archived ? archive : recording.directory, "/", file);
    }
    // As in C:/app/../app/main.py. Linux would take a server's two slashes for one.
    const std::string rest = PathOf(file.substr(2)).lexically_normal().generic_string();
    if (!rest.empty()) file = file.substr(0, 2) + rest;
  }
}

}  // namespace whoholds::analysis
