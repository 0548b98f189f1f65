#include "analysis/run/labels.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "recording/format/job_format.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

constexpr uint32_t kMostOnHost = 1U << 16;

struct Role {
  std::string name;
  bool numbered = false;
};

// By the module that it was forked from, its name, or the functions that its stacks pass through.
std::string_view KindOfWorker(Run& run, const Member* member, const Recording& image) {
  for (const auto& [fork, tail] : image.All<recording::ForkRecord>()) {
    for (const Frame& frame : run.PythonFramesOf({&image, fork.stack})) {
      if (frame.user) break;
      for (const known::Worker& worker : known::kWorkers) {
        if (frame.file.ends_with(worker.forked_in)) return worker.label;
      }
    }
  }
  for (const known::Worker& worker : known::kWorkers) {
    if (member != nullptr && !member->name.empty() && member->name == worker.process_name)
      return worker.label;
  }
  for (const auto& [id, code] : image.codes) {
    for (const known::Worker& worker : known::kWorkers) {
      if (worker.loop.Is(code.file, code.name)) return worker.label;
    }
  }
  return "";
}

bool Mentions(const Recording& image, const char* text) {
  return std::ranges::any_of(
      image.command, [&](const std::string& word) { return absl::StrContains(word, text); });
}

Role RoleOf(Run& run, const Member* member, const Recording& image) {
  const std::string kind(KindOfWorker(run, member, image));
  if (!kind.empty()) return {kind, true};
  if (!image.forked_from.empty() || Mentions(image, "--multiprocessing-fork"))
    return {"worker", true};
  if (Mentions(image, "multiprocessing.resource_tracker")) return {"resource tracker"};
  if (Mentions(image, "multiprocessing.forkserver")) return {"fork server"};
  const std::string program = image.command.empty() ? "child" : image.command[0];
  return {program.substr(program.find_last_of("/\\") + 1)};
}

}  // namespace

std::map<const Recording*, int64_t> RanksOf(const Run& run) {
  std::map<const Recording*, recording::Rank> found;
  const auto depth = [](recording::Rank rank) { return std::pair(rank.size == 1, rank.source); };
  std::pair innermost(true, UINT32_MAX);
  int64_t ranks_per_host = 0;
  for (const Recording* image : run.images()) {
    const auto records = image->All<recording::RankRecord>();
    if (records.empty() || records[0].record.rank.source == 0) continue;
    found[image] = records[0].record.rank;
    innermost = std::min(innermost, depth(found[image]));
    if (found[image].source == recording::kLocalRanks)
      ranks_per_host = std::max(ranks_per_host, int64_t{found[image].number % kMostOnHost} + 1);
  }
  // Kubeflow gives torchrun itself a RANK, which is the node's.
  std::map<std::pair<std::string, int64_t>, recording::Rank> by_process;
  for (const auto& [image, rank] : found) by_process[{image->host, image->header.pid}] = rank;
  const auto key = [](const Recording* image, recording::Rank rank) {
    return std::tuple(image->host, rank.source, rank.number, rank.size);
  };
  std::set<decltype(key(nullptr, {}))> launchers;
  for (const auto& [image, rank] : found) {
    const auto parent = by_process.find({image->host, image->header.parent_pid});
    if (parent != by_process.end() && parent->second.source == rank.source &&
        rank.size > parent->second.size)
      launchers.insert(key(image, parent->second));
  }
  std::erase_if(found,
                [&](const auto& each) { return launchers.contains(key(each.first, each.second)); });
  // Under srun, torchrun has a rank of Slurm's, and only its children are the job's ranks.
  std::map<const Recording*, int64_t> ranks;
  for (const auto& [image, rank] : found) {
    if (depth(rank) == innermost) ranks[image] = (rank.node * ranks_per_host) + rank.number;
  }
  // A child that was killed young, or that was given another environment, is its parent's.
  std::map<std::pair<std::string, int64_t>, int64_t> by_pid;
  for (const Recording* image : run.images()) {
    const auto parent = by_pid.find({image->host, image->header.parent_pid});
    if (parent != by_pid.end()) ranks.try_emplace(image, parent->second);
    if (ranks.contains(image)) by_pid[{image->host, image->header.pid}] = ranks[image];
  }
  return ranks;
}

void LabelProcesses(Run& run, const Trees& trees, std::vector<Process>& processes) {
  using Key = std::pair<std::string, int64_t>;
  const std::map<const Recording*, int64_t> ranks = RanksOf(run);
  const size_t count = run.images().size();
  std::map<Key, size_t> last_image;
  for (size_t i = 0; i < count; ++i) last_image[{processes[i].host, processes[i].pid}] = i;
  // For each parent and kind of worker, when each number is free again.
  std::map<std::pair<Key, std::string>, std::vector<MachineTime>> numbers;
  std::map<std::pair<const Tree*, std::optional<int64_t>>, int64_t> heads;

  for (size_t i = 0; i < count; ++i) {
    const Recording& image = *run.images()[i];
    Process& process = processes[i];
    if (const auto rank = ranks.find(&image); rank != ranks.end()) process.rank = rank->second;
    const int64_t head =
        heads.try_emplace({&trees.TreeOf(image), process.rank}, process.pid).first->second;
    // An image that was replaced takes the label of what the process became.
    if (image.header.ending == recording::Ending::kExec &&
        last_image[{process.host, process.pid}] != i) {
      continue;
    }
    const std::string rank = process.rank ? absl::StrCat("rank ", *process.rank) : "";
    if (process.pid == head) {
      process.label = process.rank ? rank : ranks.empty() ? "main" : "launcher";
      continue;
    }
    const Role role = RoleOf(run, trees.MemberOf(image), image);
    process.label = rank + (rank.empty() ? "" : " ") + role.name;
    if (!role.numbered) continue;
    auto& ends = numbers[{{process.host, image.header.parent_pid}, role.name}];
    auto free =
        std::ranges::find_if(ends, [&](MachineTime end) { return end < image.header.started; });
    if (free == ends.end()) free = ends.emplace(free);
    *free = trees.EndOf(image);
    absl::StrAppend(&process.label, " ", free - ends.begin());
  }
  for (size_t i = 0; i < processes.size(); ++i) {
    Process& process = processes[i];
    if (!process.label.empty()) continue;
    if (i < count) {
      process.label = processes[last_image[{process.host, process.pid}]].label;
      continue;
    }
    const auto parent = last_image.find({process.host, process.parent.value_or(0)});
    if (parent != last_image.end()) process.rank = processes[parent->second].rank;
    process.label =
        (process.rank ? absl::StrCat("rank ", *process.rank, " ") : "") + process.command[0];
  }
}

std::string GroupLabel(const Process& process) {
  std::string label;
  for (const char c : process.label) {
    if (c < '0' || c > '9') {
      label += c;
    } else if (label.ends_with(' ')) {
      label.pop_back();
    }
  }
  if (!label.empty()) return label;
  return process.parent ? "child" : "main";
}

}  // namespace whoholds::analysis
