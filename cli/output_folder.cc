#include "cli/output_folder.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>

#include "cli/files.h"
#include "cli/messages.h"
#include "recording/options.h"
#include "recording/tree_format.h"

namespace whoholds::cli {

namespace fs = std::filesystem;

namespace {

absl::StatusOr<std::vector<fs::path>> ListFiles(const fs::path& folder, std::string_view suffix) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().extension() == suffix && entry->is_regular_file(ignored))
      paths.push_back(entry->path());
  }
  if (error) return SystemError(error.value(), "cannot read the folder " + folder.string());
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> ListTrees(const fs::path& folder) {
  return ListFiles(folder, recording::kTreeSuffix).value_or(std::vector<fs::path>());
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> ListRecordings(const fs::path& folder) {
  absl::StatusOr<std::vector<fs::path>> paths = ListFiles(folder, recording::kRecordingSuffix);
  if (!paths.ok() || paths->empty()) return paths;
  for (fs::path& tree : ListTrees(folder)) paths->push_back(std::move(tree));
  return paths;
}

FolderClaim::~FolderClaim() {
  for (; !created_.empty(); created_.pop_back()) std::remove(created_.back().c_str());
  for (const fs::path& name : names_aside_) {
    std::rename((aside_ / name).c_str(), (folder_ / name).c_str());
  }
  if (!aside_.empty()) rmdir(aside_.c_str());
}

absl::Status FolderClaim::Take(const fs::path& folder, bool force, std::string_view run_record) {
  folder_ = folder;
  if (absl::Status status = CreateFolder(folder, created_); !status.ok()) return status;

  absl::StatusOr<std::vector<fs::path>> old = ListRecordings(folder);
  if (!old.ok()) return old.status();
  const bool recorded = !old->empty();
  if (!recorded) *old = ListTrees(folder);
  for (const std::string_view name : {kJsonReportName, kHtmlReportName, kRunRecordName}) {
    std::error_code ignored;
    const fs::file_status status = fs::symlink_status(folder / name, ignored);
    if (fs::is_directory(status))
      return SystemError(EISDIR, "cannot write " + (folder / name).string());
    if (fs::exists(status)) old->push_back(folder / name);
  }
  if (!old->empty()) {
    if (!force) {
      return absl::AlreadyExistsError(
          folder.string() + " already holds " +
          (recorded ? "a recording" : old->front().filename().string()) +
          ": choose another folder with -o, or replace it with --force");
    }
    if (absl::Status status = SetAside(*old); !status.ok()) return status;
  }

  absl::Status status = CreateFile(folder / kRunRecordName, run_record);
  if (status.ok()) created_.push_back(folder / kRunRecordName);
  return status;
}

// Old recordings are moved and later unlinked, never truncated: a daemon of the earlier run may
// still have one mapped, and would die of SIGBUS.
absl::Status FolderClaim::SetAside(const std::vector<fs::path>& files) {
  std::string aside = folder_ / ".replaced-XXXXXX";
  if (mkdtemp(aside.data()) == nullptr)
    return SystemError(errno, "cannot write to " + folder_.string());
  aside_ = aside;
  for (const fs::path& file : files) {
    if (std::rename(file.c_str(), (aside_ / file.filename()).c_str()) != 0) {
      return SystemError(errno, "cannot replace " + file.string());
    }
    names_aside_.push_back(file.filename());
  }
  return absl::OkStatus();
}

void FolderClaim::Commit() {
  for (const fs::path& name : names_aside_) unlink((aside_ / name).c_str());
  if (!aside_.empty()) rmdir(aside_.c_str());
  created_.clear();
  names_aside_.clear();
  aside_.clear();
}

}  // namespace whoholds::cli
