#include "cli/output/output_folder.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>

#include "cli/files.h"
#include "cli/messages.h"
#include "cli/output/path_lock.h"
#include "recording/format/tree_format.h"
#include "recording/options/options.h"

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
  if (error) return SystemError(error, "cannot read the folder " + folder.string());
  std::ranges::sort(paths);
  return paths;
}

// A file, or an empty folder.
void Remove(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

// What was seen from outside, and the notes of unwatched programs.
std::vector<fs::path> ListTrees(const fs::path& folder) {
  std::vector<fs::path> paths;
  for (const std::string_view suffix : {recording::kTreeSuffix, recording::kUnwatchedSuffix})
    std::ranges::copy(ListFiles(folder, suffix).value_or(std::vector<fs::path>()),
                      std::back_inserter(paths));
  return paths;
}

// Adds the files that a run leaves in the folder itself, its recordings first.
absl::Status AddRunFiles(const fs::path& folder, bool with_reports, std::vector<fs::path>& files) {
  const absl::StatusOr<std::vector<fs::path>> old = ListFiles(folder, recording::kRecordingSuffix);
  if (!old.ok()) return old.status();
  std::ranges::copy(*old, std::back_inserter(files));
  for (const std::string_view name :
       {kJsonReportName, kHtmlReportName, kKeptLinesName, kOutputName, kRunRecordName}) {
    std::error_code ignored;
    const fs::file_status status = fs::symlink_status(folder / name, ignored);
    if (fs::is_directory(status))
      return SystemError(EISDIR, "cannot write " + (folder / name).string());
    if (fs::exists(status) && (with_reports || name == kRunRecordName))
      files.push_back(folder / name);
  }
  std::ranges::copy(ListTrees(folder), std::back_inserter(files));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> ListRecordings(const fs::path& folder) {
  absl::StatusOr<std::vector<fs::path>> paths = ListFiles(folder, recording::kRecordingSuffix);
  if (!paths.ok()) return paths;
  std::ranges::copy(ListTrees(folder), std::back_inserter(*paths));
  for (const RankFolder& rank : ListRankFolders(folder)) {
    const absl::StatusOr<std::vector<fs::path>> more = ListRecordings(rank.path);
    if (!more.ok()) return more.status();
    std::ranges::copy(*more, std::back_inserter(*paths));
  }
  return paths;
}

FolderClaim::~FolderClaim() {
  std::error_code ignored;
  if (!record_.empty()) Remove(record_);
  for (size_t i = 0; i < moved_.size(); ++i)
    fs::rename(aside_ / std::to_string(i), moved_[i], ignored);
  if (!aside_.empty()) Remove(aside_);
  for (; !created_.empty(); created_.pop_back()) Remove(created_.back());
}

absl::Status FolderClaim::Take(const fs::path& folder, bool force, std::string_view run_record) {
  std::vector<fs::path> old;
  absl::Status status = CreateFolder(folder, created_);
  for (const RankFolder& rank : ListRankFolders(folder)) {
    status.Update(AddRunFiles(rank.path, true, old));
    emptied_.push_back(rank.path);
  }
  if (status.ok()) status = AddRunFiles(folder, true, old);
  if (status.ok()) status = SetAside(folder, old, force);
  if (status.ok()) status = CreateFile(folder / kRunRecordName, run_record);
  if (status.ok()) record_ = folder / kRunRecordName;
  return status;
}

absl::Status FolderClaim::TakeShare(const fs::path& folder, const RankPlace& place, bool force,
                                    std::string_view run_record) {
  absl::Status status = CreateFolder(folder, created_);
  if (!status.ok()) return status;
  // Ranks take turns here, and none of them is writing a report meanwhile.
  const PathLock lock(folder);
  const std::vector<RankFolder> ranks = ListRankFolders(folder);
  std::vector<fs::path> old;
  // A quick rank of this job may have written reports already.
  status = AddRunFiles(folder, force || ranks.empty(), old);
  for (const auto& [other, path] : ranks) {
    const bool is_beyond = place.size != 0 && other.number >= place.size && place.attempt == 0;
    if (!is_beyond && (other.number != place.number || other.attempt <= place.attempt)) continue;
    status.Update(AddRunFiles(path, true, old));
    emptied_.push_back(path);
  }
  if (status.ok()) status = SetAside(folder, old, force);
  return status.ok() ? Take(folder / place.FolderName(), force, run_record) : status;
}

// Old recordings are moved and later unlinked, never truncated: a daemon of the earlier run may
// still have one mapped, and would die of SIGBUS.
absl::Status FolderClaim::SetAside(const fs::path& folder, const std::vector<fs::path>& files,
                                   bool force) {
  if (files.empty()) return absl::OkStatus();
  if (!force) {
    const bool recorded = files.front().extension() == recording::kRecordingSuffix;
    return absl::AlreadyExistsError(folder.string() + " already holds " +
                                    (recorded ? "a recording" : files.front().filename().string()) +
                                    ": choose another folder with -o, or replace it with --force");
  }
  if (aside_.empty()) {
    const absl::StatusOr<fs::path> aside = CreateUniqueFolder(folder, ".replaced-");
    if (!aside.ok()) return aside.status();
    aside_ = *aside;
  }
  for (const fs::path& file : files) {
    std::error_code error;
    fs::rename(file, aside_ / std::to_string(moved_.size()), error);
    if (!error) {
      moved_.push_back(file);
    } else if (error != std::errc::no_such_file_or_directory) {
      // Else a rank on another host was quicker.
      return SystemError(error, "cannot replace " + file.string());
    }
  }
  return absl::OkStatus();
}

void FolderClaim::Commit() {
  for (size_t i = 0; i < moved_.size(); ++i) Remove(aside_ / std::to_string(i));
  if (!aside_.empty()) Remove(aside_);
  for (const fs::path& folder : emptied_) Remove(folder);
  created_.clear();
  record_.clear();
  moved_.clear();
  aside_.clear();
}

}  // namespace whoholds::cli
