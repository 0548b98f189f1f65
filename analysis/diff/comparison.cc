#include "analysis/diff/comparison.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/diff/finding_match.h"
#include "analysis/most_at_once.h"
#include "analysis/policy.h"
#include "analysis/run/labels.h"
#include "analysis/tables/effort.h"

namespace whoholds::analysis {
namespace {

std::string_view LastComponent(std::string_view path) { return path.substr(path.rfind('/') + 1); }

uint64_t BytesOf(const std::optional<Finding>& finding) { return finding ? finding->bytes : 0; }

uint64_t ConfirmedBytesOf(const std::optional<Finding>& finding) {
  return finding && finding->level == Level::kConfirmed ? finding->bytes : 0;
}

bool ClearlyAbove(uint64_t bytes, uint64_t other) {
  return bytes > other + policy::kRunToRunNoise.Of(other);
}

Status StatusOf(const Paired<Finding>& pair) {
  if (!pair.before || !pair.after) return pair.after ? Status::kNew : Status::kFixed;
  if (ClearlyAbove(pair.after->bytes, pair.before->bytes)) return Status::kGrown;
  return ClearlyAbove(pair.before->bytes, pair.after->bytes) ? Status::kShrunk : Status::kUnchanged;
}

std::vector<FindingChange> CompareFindings(const Report& before, const Report& after) {
  std::vector<FindingChange> changes;
  for (Paired<Finding>& pair : MatchFindings(before.findings, after.findings)) {
    const Status status = StatusOf(pair);
    changes.push_back({std::move(pair), status});
  }
  std::ranges::stable_sort(changes, {}, [](const FindingChange& change) {
    return std::pair(change.status, ~std::max(BytesOf(change.before), BytesOf(change.after)));
  });
  return changes;
}

// Each of `keys` in turn pairs what the earlier ones left over.
template <typename T, typename... Key>
std::vector<Paired<T>> PairBy(const std::vector<T>& before, std::vector<T> after, Key... keys) {
  std::vector<Paired<T>> pairs;
  pairs.reserve(before.size());
  for (const T& item : before) pairs.push_back({item, std::nullopt});
  const auto pair_by = [&](auto key) {
    for (Paired<T>& pair : pairs) {
      if (pair.after) continue;
      const auto same = std::ranges::find(after, key(*pair.before), key);
      if (same == after.end()) continue;
      pair.after = std::move(*same);
      after.erase(same);
    }
  };
  (pair_by(keys), ...);
  for (T& item : after) pairs.push_back({std::nullopt, std::move(item)});
  return pairs;
}

// A loader may start new workers for each epoch.
uint64_t MostRunning(const std::vector<const Process*>& processes) {
  struct Life {
    double begin;
    double end;
  };
  std::map<std::string, std::vector<Life>> hosts;
  uint64_t total = 0;
  for (const Process* process : processes) {
    if (process->timeline.empty()) {
      ++total;
      continue;
    }
    hosts[process->host].push_back(
        {process->timeline.front().seconds, process->timeline.back().seconds});
  }
  for (const auto& [host, lives] : hosts)
    total += MostAtOnce(lives, [](const Life&) { return 1; }, std::identity()).size();
  return total;
}

std::vector<ProcessGroup> GroupProcesses(const Report& report) {
  std::vector<std::pair<std::string, std::vector<const Process*>>> members;
  for (const Process& process : report.processes) {
    if (process.ending == Ending::kExec) continue;  // Its next image stands for it.
    const std::string label = GroupLabel(process);
    auto group = std::ranges::find(members, label, [](const auto& each) { return each.first; });
    if (group == members.end()) group = members.insert(group, {label, {}});
    group->second.push_back(&process);
  }
  std::vector<ProcessGroup> groups;
  groups.reserve(members.size());
  for (const auto& [label, processes] : members) {
    Usage sum;
    for (const Process* process : processes) {
      sum.rss += process->most.rss > 0 ? process->most.rss : process->peak.HostTotal();
      sum.uss += process->most.uss;
      sum.pss += process->most.pss;
    }
    const uint64_t count = processes.size();
    groups.push_back(
        {label, MostRunning(processes), {sum.rss / count, sum.uss / count, sum.pss / count}});
  }
  return groups;
}

std::optional<ProcessCost> CostOfOneMore(const std::vector<Paired<ProcessGroup>>& groups,
                                         int64_t peak_change) {
  std::optional<ProcessCost> cost;
  for (const Paired<ProcessGroup>& group : groups) {
    const int64_t added =
        Change(group.before ? group.before->count : 0, group.after ? group.after->count : 0);
    // Other children, such as a shell command that a library runs, come and go by chance.
    const std::string& label = group.Latest().label;
    if (added == 0 || !(label.ends_with("worker") || label == "rank")) continue;
    if (cost) return std::nullopt;
    cost = {group.Latest().label, std::max(peak_change, -INT64_MAX) / added};
  }
  return cost;
}

bool Failed(const Exit& exit) { return exit.signal || exit.code.value_or(0) != 0; }

void AddCaveats(const Report& run, const Report& other, const char* name,
                std::vector<std::string>& caveats) {
  if (Failed(run.exit)) {
    caveats.push_back(absl::StrCat("The run ", name, " failed, so it may have stopped early."));
  }
  for (const Coverage& row : run.coverage) {
    const auto is_observed = [&](const Coverage& each) {
      return each.what == row.what && each.observed;
    };
    const bool is_cut =
        row.what == "recording" || row.what == "the program" || row.what == "the end of the run";
    const bool only_here_refused =
        IsRefusal(row, recording::Refusal::kNotable) &&
        std::ranges::count(other.coverage, row.what, &Coverage::what) == 0;
    if (!row.observed &&
        (is_cut || only_here_refused || std::ranges::any_of(other.coverage, is_observed)) &&
        std::ranges::none_of(run.coverage, is_observed)) {
      caveats.push_back(
          absl::StrCat("The run ", name, " did not observe ", row.what, ": ", row.why, "."));
    }
  }
}

}  // namespace

Comparison Compare(const Report& before, const Report& after) {
  Comparison comparison{
      .findings = CompareFindings(before, after),
      // A temporary folder has another name in each run.
      .files = PairBy(
          before.files, after.files,
          [](const FileUse& file) { return std::string_view(file.path); },
          [](const FileUse& file) { return LastComponent(file.path); }),
      .devices = PairBy(
          before.devices, after.devices,
          [](const Device& device) { return std::tie(device.host, device.name); },
          [](const Device& device) { return std::string_view(device.name); }),
      .processes = PairBy(GroupProcesses(before), GroupProcesses(after),
                          [](const ProcessGroup& group) { return std::string_view(group.label); })};
  comparison.process_cost =
      CostOfOneMore(comparison.processes, Change(before.peak.HostTotal(), after.peak.HostTotal()));
  for (const FindingChange& change : comparison.findings) {
    const uint64_t was = ConfirmedBytesOf(change.before);
    const uint64_t is = ConfirmedBytesOf(change.after);
    if (ClearlyAbove(is, was)) comparison.added_bytes += is - was;
    if (change.status == Status::kFixed && change.before->memory != Memory::kDevice)
      comparison.predicted_saving += change.before->saving.bytes;
  }
  if (before.command != after.command) {
    comparison.caveats.push_back(absl::StrCat("The commands differ: \"",
                                              absl::StrJoin(before.command, " "), "\" and \"",
                                              absl::StrJoin(after.command, " "), "\"."));
  }
  AddCaveats(before, after, "before", comparison.caveats);
  AddCaveats(after, before, "after", comparison.caveats);
  return comparison;
}

}  // namespace whoholds::analysis
