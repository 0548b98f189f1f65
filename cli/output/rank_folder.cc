#include "cli/output/rank_folder.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "cli/output/output_folder.h"
#include "cli/output/path_lock.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "rank-";

std::string_view Variable(std::string_view name) {
  const char* value = std::getenv(std::string(name).c_str());
  return value != nullptr ? value : "";
}

}  // namespace

std::string RankPlace::FolderName() const {
  return absl::StrCat(std::string(kPrefix), number, attempt > 0 ? absl::StrCat(".", attempt) : "");
}

std::optional<RankPlace> OwnRankPlace() {
  const recording::Rank rank = recording::FindRank(Variable);
  // A number within one host cannot name a folder that all hosts share.
  if (rank.source == 0 || rank.source == recording::kLocalRanks || rank.size == 1)
    return std::nullopt;
  const auto count = [](std::string_view name) {
    return recording::WholeNumber(Variable(name)).value_or(0);
  };
  return RankPlace{rank.number, rank.size,
                   count("TORCHELASTIC_RESTART_COUNT") + count("SLURM_RESTART_COUNT")};
}

std::string OwnJob() {
  const std::string_view run = Variable("TORCHELASTIC_RUN_ID");
  return std::string(run != "none" ? run : "");
}

std::string OwnSlurmJob() { return std::string(Variable("SLURM_JOB_ID")); }

std::vector<RankFolder> ListRankFolders(const fs::path& folder) {
  std::vector<RankFolder> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with(kPrefix)) continue;
    const size_t dot = std::min(name.find('.'), name.size());
    const RankPlace place{
        .number =
            recording::WholeNumber(name.substr(kPrefix.size(), dot - kPrefix.size())).value_or(0),
        .attempt = recording::WholeNumber(name.substr(std::min(dot + 1, name.size()))).value_or(0)};
    std::error_code ignored;
    if (place.FolderName() == name && fs::is_directory(entry->symlink_status(ignored)))
      found.push_back({place, entry->path()});
  }
  std::ranges::sort(found, {}, [](const RankFolder& each) {
    return std::pair(each.place.number, each.place.attempt);
  });
  return found;
}

bool IsInProgress(const fs::path& folder) {
  if (std::error_code ignored; fs::exists(folder / kRunRecordName, ignored))
    return PathLock::IsHeld(folder / kRunRecordName);
  return std::ranges::any_of(ListRankFolders(folder),
                             [](const RankFolder& rank) { return IsInProgress(rank.path); });
}

}  // namespace whoholds::cli
