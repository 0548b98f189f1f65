// whoholds --cmake-dir: where find_package(whoholds) should look.

#include <filesystem>

#include "absl/strings/str_format.h"
#include "cli/launch/shim_library.h"
#include "cli/messages.h"
#include "cli/verbs/verbs.h"

namespace whoholds::cli {

int CmakeDirVerb() {
  const absl::StatusOr<std::filesystem::path> library = FindShim();
  if (!library.ok()) return Fail(library.status());
  const std::filesystem::path folder =
      library->parent_path().parent_path() / "lib" / "cmake" / "whoholds";
  if (std::error_code ignored; !std::filesystem::exists(folder / "whoholdsConfig.cmake", ignored))
    return Fail(absl::NotFoundError(folder.string() + " is missing: install whoholds again"));
  absl::PrintF("%s\n", folder.string());
  return 0;
}

}  // namespace whoholds::cli
