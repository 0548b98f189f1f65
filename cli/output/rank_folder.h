// Ranks that are each wrapped in `whoholds run` share an output folder: each records into a folder
// of its own inside it, and the last to end reports on all.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "recording/format/rank.h"

namespace whoholds::cli {

struct RankPlace {
  uint32_t number = 0;
  uint32_t size = 0;     // Zero if unknown.
  uint32_t attempt = 0;  // torchrun starts failed ranks again, and Slurm requeues jobs.

  // "rank-3", or "rank-3.1" after a restart.
  std::string FolderName() const;
};

// Empty unless this process is one of a job's several ranks.
std::optional<RankPlace> OwnRankPlace();
// What torchrun calls the job, which a restart keeps; empty if it gives no name.
std::string OwnJob();
// The same for all steps of a job; empty outside Slurm.
std::string OwnSlurmJob();

struct RankFolder {
  RankPlace place;
  std::filesystem::path path;
};
// By rank, and then by attempt.
std::vector<RankFolder> ListRankFolders(const std::filesystem::path& folder);

// Whether a launcher still holds the lock on the folder's run record, or on a rank's.
bool IsInProgress(const std::filesystem::path& folder);

}  // namespace whoholds::cli
