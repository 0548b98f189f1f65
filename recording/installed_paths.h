// Tells, from its path alone, a file that came with Python or a package from one of the user's.
#pragma once

#include <string_view>

namespace whoholds::recording {

inline bool IsInInstalledPackage(std::string_view path) {
  return path.find("/site-packages/") != std::string_view::npos ||
         path.find("/dist-packages/") != std::string_view::npos;
}

inline bool IsInstalledPython(std::string_view path) {
  return path.find("/lib/python3") != std::string_view::npos || IsInInstalledPackage(path) ||
         path.starts_with("<frozen ") || path.find("/lib64/python3") != std::string_view::npos;
}

}  // namespace whoholds::recording
