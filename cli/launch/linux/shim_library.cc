#include "cli/launch/shim_library.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "cli/launch/linux/preloading.h"
#include "cli/messages.h"
#include "cli/system.h"
#include "platform/linux/vetted_filters.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLibraryName = "libwhoholds.so";

// The loader splits LD_PRELOAD at spaces and colons, expands $LIB and the like, and has no quoting.
bool IsPreloadable(const std::string& path) {
  return path.starts_with('/') && path.find_first_of(" :$") == std::string::npos;
}

// Whoever can write in the link's folder chooses the code that the program runs.
bool MakeOwnFolder(const fs::path& folder) {
  mkdir(folder.c_str(), 0755);
  struct stat status{};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

absl::StatusOr<fs::path> FindShim() {
  const absl::StatusOr<fs::path> self = OwnExecutable();
  if (!self.ok()) return self.status();
  const fs::path folder = self->parent_path();
  const fs::path installed = folder.parent_path() / "lib" / kLibraryName;
  for (const fs::path& library : {installed, folder / kLibraryName}) {
    if (access(library.c_str(), R_OK) == 0) return library;
  }
  return absl::NotFoundError(installed.string() +
                             " is missing or unreadable: install whoholds again");
}

// The link outlasts the run, because a daemon that calls exec later still needs it. Its name
// depends only on the library's path, so links do not pile up.
absl::StatusOr<std::string> LoadablePath(const fs::path& library) {
  const std::string& path = library.native();
  if (IsPreloadable(path)) return path;
  const std::string name = absl::StrCat(absl::Hex(XXH3_64bits(path.data(), path.size())));
  for (const char* temporary :
       std::initializer_list<const char*>{std::getenv("TMPDIR"), "/tmp", "/var/tmp"}) {
    if (temporary == nullptr || !IsPreloadable(temporary)) continue;
    const fs::path folder = fs::path(temporary) / absl::StrCat("whoholds-links-", geteuid());
    if (!MakeOwnFolder(folder) || !MakeOwnFolder(folder / name)) continue;
    const fs::path link = folder / name / kLibraryName;
    std::error_code ignored;
    fs::create_symlink(library, link, ignored);
    if (fs::read_symlink(link, ignored) == library) return link.string();
  }
  return absl::FailedPreconditionError("LD_PRELOAD cannot carry the path " + path +
                                       ", and no link to it could be made: set TMPDIR to a "
                                       "writable folder without spaces or colons");
}

// It outlasts the run for the same reason as the link, and is named in the same way.
std::string CopyForAllUsers(const fs::path& library) {
  const std::string& path = library.native();
  const std::string name = absl::StrCat(absl::Hex(XXH3_64bits(path.data(), path.size())), "-copy");
  for (const char* temporary : {"/tmp", "/var/tmp"}) {
    const fs::path folder = fs::path(temporary) / absl::StrCat("whoholds-links-", geteuid());
    if (!MakeOwnFolder(folder) || !MakeOwnFolder(folder / name)) continue;
    // A process of an earlier run may have the old copy mapped.
    const fs::path fresh = folder / name / absl::StrCat(getpid());
    const fs::path copy = folder / name / kLibraryName;
    std::error_code error;
    fs::copy_file(library, fresh, fs::copy_options::overwrite_existing, error);
    for (const fs::path& each : {folder, folder / name, fresh}) chmod(each.c_str(), 0755);
    if (!error) fs::rename(fresh, copy, error);
    if (!error && access(copy.c_str(), X_OK) == 0) return copy.string();
    fs::remove(fresh, error);
  }
  return "";
}

void AddShim(const std::string& preloadable_path, const recording::Options& options,
             std::vector<std::string>& environment) {
  const std::string handoff = std::string(recording::kHandoffVariable) + "=";
  std::erase_if(environment, [&](const std::string& entry) { return entry.starts_with(handoff); });

  // The shim goes first: behind another allocator it would see nothing.
  const std::string preload = "LD_PRELOAD=";
  const auto existing = std::ranges::find_if(
      environment, [&](const std::string& entry) { return entry.starts_with(preload); });
  if (existing != environment.end()) {
    existing->insert(preload.size(), preloadable_path + ":");
  } else {
    environment.push_back(preload + preloadable_path);
  }
  environment.push_back(handoff + recording::EncodeHandoff(options)
                                      .append(recording::kFirstProcessEntry)
                                      .append(platform::FiltersEntry().text()));
}

}  // namespace whoholds::cli
