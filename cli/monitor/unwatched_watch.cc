#include "cli/monitor/unwatched_watch.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "cli/descendants.h"
#include "cli/output/output_folder.h"
#include "recording/reader.h"

namespace whoholds::cli {

std::filesystem::path UnwatchedWatch::FileOf(Pid pid, std::string_view suffix) const {
  return folder_ / absl::StrCat(host_, "-", pid, "-0", std::string(suffix));
}

bool UnwatchedWatch::IsOrphan(Pid pid) const {
  const std::array files = {FileOf(pid, recording::kRecordingSuffix),
                            FileOf(pid, recording::kUnwatchedSuffix)};
  return IsOrphanOfRun(pid, folder_, files);
}

void UnwatchedWatch::Poll(std::map<Pid, Member>& living) {
  std::erase_if(last_seen_, [&](const auto& entry) { return !living.contains(entry.first); });
  for (auto& [pid, member] : living) {
    const uint64_t high_water =
        std::max(member.residency.high_water, recording::Sum(member.residency.rss));
    if (!member.stat.forked) member.record.sighting.high_water = high_water;
    // It is inspected again when it runs another program, or has come to matter more.
    Seen& last = last_seen_[pid];
    if (member.stat.name == last.name && high_water < 2 * last.high_water) continue;
    last = {member.stat.name, high_water};
    Inspect(pid, folder_, member.record.sighting);
  }
}

bool UnwatchedWatch::IsOnlyTrace(const Member& member) const {
  const auto pid = static_cast<Pid>(member.record.pid);
  std::error_code ignored;
  return member.record.sighting.high_water >= recording::Options().min_finding &&
         (member.record.sighting.lacks_recording != 0 ||
          !std::filesystem::exists(FileOf(pid, recording::kRecordingSuffix), ignored) ||
          std::filesystem::exists(FileOf(pid, recording::kUnwatchedSuffix), ignored));
}

void UnwatchedWatch::Thin(TreeMeter& meter) {
  std::set<int64_t> measured;
  for (const Member& member : meter.ended()) measured.insert(member.record.pid);
  for (const auto& path : ListRecordings(folder_).value_or(std::vector<std::filesystem::path>())) {
    if (path.extension() != recording::kUnwatchedSuffix) continue;
    const absl::StatusOr<recording::Recording> file = recording::ReadRecording(path);
    if (!file.ok()) continue;
    for (const auto& [note, tail] : file->All<recording::UnwatchedRecord>()) {
      const auto pid = static_cast<Pid>(note.pid);
      if (measured.contains(pid) || meter.living().contains(pid) || ReadStat(pid)) continue;
      std::error_code ignored;
      if (first_notes_.emplace(tail, path).first->second != path)
        std::filesystem::remove(path, ignored);
    }
  }
}

}  // namespace whoholds::cli
