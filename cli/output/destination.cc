#include "cli/output/destination.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "cli/files.h"
#include "cli/messages.h"
#include "cli/system.h"

namespace whoholds::cli {

namespace fs = std::filesystem;

absl::Status CheckDestination(const std::string& path, bool force) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (path == kStandardOutput || !fs::exists(status)) return absl::OkStatus();
  if (!fs::is_regular_file(status)) {
    return absl::InvalidArgumentError(
        path + " is not a plain file: give -o a file's name, or - for standard output");
  }
  if (force) return absl::OkStatus();
  return absl::AlreadyExistsError(path +
                                  " exists: choose another with -o, or replace it with --force");
}

absl::Status WriteDestination(const std::string& path, std::string_view content) {
  SurviveFileSizeLimit();
  if (path != kStandardOutput) return ReplaceFile(path, content);
  if (std::fwrite(content.data(), 1, content.size(), stdout) != content.size() ||
      std::fflush(stdout) != 0) {
    return SystemError(errno, "cannot write to standard output");
  }
  return absl::OkStatus();
}

}  // namespace whoholds::cli
