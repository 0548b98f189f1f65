#include "cli/launch/shim_library.h"

#include "cli/system.h"

namespace whoholds::cli {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> FindShim() {
  const absl::StatusOr<fs::path> self = OwnExecutable();
  if (!self.ok()) return self.status();
  fs::path library = self->parent_path() / "whoholds.dll";
  if (std::error_code ignored; fs::is_regular_file(library, ignored)) return library;
  return absl::NotFoundError(
      library.string() +
      " is missing: keep it beside whoholds.exe, and see that no virus scanner has removed it");
}

absl::StatusOr<std::string> LoadablePath(const fs::path& library) { return library.string(); }

}  // namespace whoholds::cli
