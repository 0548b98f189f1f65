#include "cli/monitor/repeat_pruner.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/output/output_folder.h"
#include "recording/format/job_format.h"
#include "recording/installed_paths.h"

namespace whoholds::cli {
namespace {

using recording::Recording;

// The first generation stays whole, since findings add up the workers that ran together.
constexpr size_t kAlwaysKept = 16;
constexpr size_t kLatestKept = 8;
constexpr uint64_t kShortestWorker = 1'000'000'000;  // Longer than the commands of a script take.

// The same in two workers that did the same. An id that a recording does not define is its
// parent's.
std::string KeyOf(const Recording& image, recording::StackId id) {
  const auto stack = image.stacks.find(id);
  if (stack == image.stacks.end()) return absl::StrCat(static_cast<uint32_t>(id));
  std::string key;
  for (const recording::PythonFrame frame : stack->second.python) {
    const auto code = image.codes.find(frame.code);
    absl::StrAppend(&key, code != image.codes.end() ? code->second.name : "", ":", frame.line + 0,
                    " ");
  }
  if (!key.empty()) return key;
  for (const recording::NativeFrame frame : stack->second.native)
    absl::StrAppend(&key, frame.address, " ");
  return key;
}

// What could make or change a finding, and its bytes.
std::map<std::string, uint64_t> FiguresOf(const Recording& image) {
  std::map<std::string, uint64_t> figures;
  const auto add = [&](const char* what, recording::StackId stack, uint64_t bytes) {
    if (bytes >= image.header.min_finding / 8) figures[what + KeyOf(image, stack)] += bytes;
  };
  figures["ran " + (image.command.empty() ? "" : image.command[0])] = 1;
  for (const auto& [id, code] : image.codes) {
    if (!recording::IsInstalledPython(code.file)) figures["called " + code.file + code.name] = 1;
  }
  const uint64_t first = image.timeline.empty() ? 0 : image.timeline.front().kernel[0];
  figures["grew"] = SaturatingSub(image.header.peak.kernel[0], first);
  for (const auto& site : image.allocation_sites) add("held ", site.stack, site.most_at_once);
  for (const auto& block : image.live_blocks) add("left ", block.stack, block.size);
  for (const auto& site : image.copy_sites)
    add("copied ", site.copy_stack, std::max(site.lasting.bytes, site.at_peak.bytes));
  for (const recording::FileUseRecord& use : image.file_uses) {
    const auto file = image.files.find(use.file);
    // A checkpoint keeps its row in the files table. Samples and scratch files never end.
    if (file != image.files.end() && !file->second.format.empty() &&
        file->second.size >= image.header.min_finding) {
      figures["loaded " + file->second.path] = use.most_together;
    }
  }
  for (const auto& site : image.collected) add("collected ", site.stack, site.bytes);
  for (const auto& [record, tail] : image.All<recording::InheritedGroupRecord>()) {
    const uint64_t bytes = record.group.pages * kPageSize;
    add("inherited ", record.group.lines.container, bytes);
    add("touched ", record.group.lines.container,
        bytes / std::max(record.sample_count, 1U) * record.copied);
  }
  return figures;
}

}  // namespace

void RepeatPruner::ListNew() {
  for (const auto& path : ListRecordings(folder_).value_or(std::vector<std::filesystem::path>())) {
    const std::string name = path.filename().string();
    if (known_.contains(name) || path.extension() != recording::kRecordingSuffix) continue;
    const absl::StatusOr<Recording> image = recording::ReadRecording(path);
    if (!image.ok() || image->host.empty()) continue;  // It may be just starting.
    known_.insert(name);
    if (image->host == host_)
      undecided_.push_back({name, image->header.pid, image->header.started, image->forked_from});
  }
  std::ranges::sort(undecided_, {}, &Entry::started);
}

bool RepeatPruner::ShowsSomethingNew(const Recording& image) {
  bool is_new = !image.damage.empty() || image.header.stop_cause != recording::StopCause::kNone;
  // What one rank shows says nothing of another.
  std::string rank;
  for (const auto& [record, tail] : image.All<recording::RankRecord>())
    rank = absl::StrCat(record.rank.source, ":", record.rank.number, " ");
  std::map<std::string, uint64_t> figures;
  for (const auto& [what, bytes] : FiguresOf(image)) figures[rank + what] = bytes;
  for (const auto& [what, bytes] : figures) {
    const auto most = most_.find(what);
    is_new |= most == most_.end() ||
              bytes > most->second + std::max(most->second / 8, image.header.min_finding / 4);
  }
  if (!is_new) return false;
  for (const auto& [what, bytes] : figures) most_[what] = std::max(most_[what], bytes);
  return true;
}

std::vector<int64_t> RepeatPruner::Prune(absl::FunctionRef<bool(int64_t)> must_keep) {
  ListNew();
  std::set<std::string> parents;
  for (const Entry& entry : undecided_) parents.insert(entry.forked_from);
  std::vector<int64_t> pruned;
  std::vector<Entry> later;
  for (size_t i = 0; i < undecided_.size(); ++i) {
    Entry& entry = undecided_[i];
    if (i + kLatestKept >= undecided_.size() || parents.contains(entry.name) ||
        must_keep(entry.pid)) {
      later.push_back(std::move(entry));
      continue;
    }
    const absl::StatusOr<Recording> image = recording::ReadRecording(folder_ / entry.name);
    if (!image.ok()) continue;
    const recording::MachineTime ended = image->OnMachineClock(image->header.last_event);
    if (!first_ended_.IsSet() && ended >= entry.started + kShortestWorker) first_ended_ = ended;
    if (ShowsSomethingNew(*image) || kept_ < kAlwaysKept || entry.started <= first_ended_ ||
        parents_of_kept_.contains(entry.name)) {
      ++kept_;
      parents_of_kept_.insert(entry.forked_from);
    } else if (std::error_code ignored; std::filesystem::remove(folder_ / entry.name, ignored)) {
      known_.erase(entry.name);
      pruned.push_back(entry.pid);
    }
  }
  undecided_ = std::move(later);
  return pruned;
}

}  // namespace whoholds::cli
