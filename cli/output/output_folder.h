// The folder of one run: which of its files are ours, and how a new run takes it over.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cli/output/rank_folder.h"

namespace whoholds::cli {

inline constexpr std::string_view kRunRecordName = "whoholds-run.json";
inline constexpr std::string_view kKeptLinesName = "whoholds-lines.json";
inline constexpr std::string_view kOutputName = "whoholds-output.log";  // Of run --live.
inline constexpr std::string_view kJsonReportName = "report.json";
inline constexpr std::string_view kHtmlReportName = "report.html";

// The processes' recordings by name, and then, if there are any, the launcher's. Then the same for
// each rank's folder inside it.
absl::StatusOr<std::vector<std::filesystem::path>> ListRecordings(
    const std::filesystem::path& folder);

// Prepares a folder for a run that may yet fail to start. Unless committed, it puts everything
// back as it was.
class FolderClaim {
 public:
  FolderClaim() = default;
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim();

  // Creates the folder and writes the run record, which shows that the folder is writable and
  // keeps a second run out. An earlier run's files are refused, or with `force` set aside.
  absl::Status Take(const std::filesystem::path& folder, bool force, std::string_view run_record);

  // The same for one rank's part of a folder that the other ranks are taking too.
  absl::Status TakeShare(const std::filesystem::path& folder, const RankPlace& place, bool force,
                         std::string_view run_record);

  // Deletes what was set aside.
  void Commit();

 private:
  absl::Status SetAside(const std::filesystem::path& folder,
                        const std::vector<std::filesystem::path>& files, bool force);

  std::vector<std::filesystem::path> created_;  // Folders, outermost first.
  std::filesystem::path record_;
  std::filesystem::path aside_;
  std::vector<std::filesystem::path> moved_;    // Each is in `aside_` under its index.
  std::vector<std::filesystem::path> emptied_;  // Folders of earlier ranks.
};

}  // namespace whoholds::cli
