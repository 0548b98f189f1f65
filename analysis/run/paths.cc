#include "analysis/run/paths.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "recording/installed_paths.h"

namespace whoholds::analysis {
namespace {

// The standard library's modules that lie between a user's line and a large block.
bool IsInStandardLibrary(const std::string& relative) {
  constexpr std::string_view kModules =
      " _compression _pyio _strptime _weakrefset argparse ast asyncio base64 bz2 codecs "
      "collections "
      "compression concurrent contextlib copy copyreg csv ctypes dataclasses email encodings enum "
      "functools gzip hashlib heapq http importlib inspect json linecache logging lzma "
      "multiprocessing os pathlib pickle pkgutil queue random re runpy selectors shutil socket "
      "socketserver sqlite3 ssl subprocess tarfile tempfile threading tokenize traceback typing "
      "unittest urllib wave weakref xml zipfile zipimport ";
  const std::string top = " " + relative.substr(0, relative.find_first_of("/.")) + " ";
  return kModules.find(top) != std::string_view::npos;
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
