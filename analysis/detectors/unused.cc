// `unused`: a variable that alone holds much memory at the peak, and is never read again.

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "analysis/account/shares.h"
#include "analysis/detect.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/heap/dominators.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/merge.h"
#include "analysis/policy.h"
#include "analysis/run/device_names.h"
#include "analysis/words.h"

namespace whoholds::analysis::unused {
namespace {

struct Variable {
  recording::DeadVariableRecord record;
  std::string function;
  std::string file;

  // Its value is from the loop's last round, and the next one's is being computed.
  bool IsOfLastRound() const { return record.last_use > record.line; }
};

// Whether the stack passes through the variable's function, at a line after its last use.
bool IsAfterLastUse(const Run& run, StackRef stack, const Variable& variable) {
  return std::ranges::any_of(run.PythonFramesOf(stack), [&](const Frame& frame) {
    const auto line = static_cast<uint32_t>(frame.line);
    return frame.user && frame.function == variable.function &&
           frame.file.ends_with(variable.file) &&
           (variable.IsOfLastRound() ? line == variable.record.line
                                     : line >= variable.record.dead_from);
  });
}

std::optional<Finding> Judge(Inquiry& inquiry, const Recording& image, const Heap& heap,
                             const GraphEdge& root, const Variable& variable,
                             const Dominators& dominators, const Tallied& peak) {
  Run& run = inquiry.run;
  if (!IsAfterLastUse(run, {&image, peak.state.stack}, variable)) return std::nullopt;
  Finding finding{.cause = variable.IsOfLastRound() ? Cause::kLastRound : Cause::kDeadVariable,
                  .level = Level::kSuspected,
                  .at_peak = true,
                  .pids = {image.header.pid}};
  const HeldBlock* largest = nullptr;
  std::map<recording::StackId, ProgramTime> others;  // The first birth from each stack.
  // A GPU's peak comes inside an allocation, and the snapshot only after it.
  ProgramTime since =
      peak.device ? std::min(heap.record().time, peak.state.time) : heap.record().time;
  for (const HeldBlock& block : heap.blocks()) {
    if (!heap.IsAlive(block.node)) continue;
    if (!dominators.Dominates(root.to, block.node)) {
      others.try_emplace(block.stack, block.born);
      continue;
    }
    // A loop's value at the peak is another round's, from the same stack.
    const bool is_at_peak =
        variable.IsOfLastRound() || (block.id <= peak.state.last_block &&
                                     (!block.died.IsSet() || block.died >= peak.state.time));
    if (!is_at_peak || !peak.Covers(block) || !heap.IsOwned(block) ||
        inquiry.claimed_stacks.contains({&image, block.stack}))
      continue;
    finding.bytes += recording::Sum(block.resident);
    ++finding.count;
    finding.burden.stacks.emplace(&image, block.stack);
    if (largest == nullptr || block.size > largest->size) largest = &block;
  }
  if (largest == nullptr || !inquiry.IsLargeEnough(finding.bytes)) return std::nullopt;
  for (const auto& [stack, born] : others) {
    if (born < since && IsAfterLastUse(run, {&image, stack}, variable)) since = born;
  }
  // The peak can fall no lower than it was while the variable was in use.
  uint64_t later = 0;
  for (const Share& share : peak.shares) {
    if (share.sort != Sort::kFreed && IsAfterLastUse(run, {&image, share.stack}, variable))
      later += share.bytes;
  }
  auto period = PeriodOfStack(image, largest->stack);
  if (!variable.IsOfLastRound()) period = {std::max(since, largest->born), largest->died};
  finding.memory = largest->memory;
  if (peak.device) finding.device = DeviceName(run, image, *peak.device);
  finding.burden.spans = {SpanOf(image, period.begin, period.end, std::min(finding.bytes, later))};
  finding.seconds = Seconds(
      std::min(largest->died.IsSet() ? largest->died : ProgramTime::Max(), EndOfProgram(image))
          .Since(since));
  const auto line = static_cast<int>(variable.record.last_use);
  finding.sites = {run.SiteAt(image, variable.file, line, variable.function, SiteRole::kLastUse)};
  run.AddSite(finding.sites, {&image, largest->stack}, SiteRole::kAllocated);
  run.AddSite(finding.sites, {&image, peak.state.stack}, SiteRole::kPeak);
  const Path path = heap.PathTo(largest->node);
  finding.holders = {PathText(heap, path)};
  finding.cut = heap.LabelOf(root);
  finding.freed_by_cut = finding.bytes;
  if (variable.IsOfLastRound()) {
    finding.facts.drop_before = variable.record.line;  // Not every round need pass its last use.
  } else if (variable.record.dead_from != variable.record.last_use + 1) {
    finding.facts.drop_before = variable.record.dead_from;
  }
  Draw(heap, {&path, 1}, &root, finding.drawing);
  return finding;
}

// A request that a GPU refused is a peak too: the one that the program was about to reach.
std::vector<Tallied> PeaksOf(Run& run, const Recording& image) {
  std::vector<Tallied> peaks;
  if (const auto failure = RefusalOf(image)) {
    Tallied& tally = peaks.emplace_back(TallyOf(DeviceMoment::AtRefusal(image, *failure)));
    tally.shares.push_back({.stack = failure->stack, .path = {}, .bytes = failure->requested});
  }
  for (const auto& [device, tail] : image.All<recording::DeviceRecord>()) {
    if (device.device != recording::kHost)
      peaks.push_back(TallyOf(DeviceMoment::AtPeak(image, device)));
  }
  peaks.push_back(TallyAtPeak(run, image));
  return peaks;
}

void AddOf(Inquiry& inquiry, const Recording& image, std::vector<Finding>& findings) {
  const auto records = image.All<recording::DeadVariableRecord>();
  if (records.empty()) return;
  const std::vector<Tallied> peaks = PeaksOf(inquiry.run, image);
  std::map<std::pair<std::string, std::optional<int>>, Finding> by_variable;
  for (const Heap& heap : inquiry.run.HeapsOf(image)) {
    std::optional<Dominators> dominators;
    for (const auto& [record, tail] : records) {
      const GraphEdge* root =
          record.snapshot == heap.record().id ? heap.RootAt(record.edge) : nullptr;
      if (root == nullptr) continue;
      if (!dominators) dominators.emplace(heap);
      if (!inquiry.IsLargeEnough(dominators->FreedByDropping(*root))) continue;
      const std::pair<std::string, std::string> place = absl::StrSplit(std::string(tail), '\0');
      for (const Tallied& peak : peaks) {
        std::optional<Finding> finding = Judge(
            inquiry, image, heap, *root, {record, place.first, place.second}, *dominators, peak);
        if (!finding) continue;
        Finding& best = by_variable[{finding->cut, peak.device}];
        const auto rank = [](const Finding& each) {
          return std::pair(each.bytes, each.burden.spans.empty() ? 0 : each.burden.spans[0].bytes);
        };
        if (rank(*finding) > rank(best)) best = *std::move(finding);
      }
    }
  }
  for (auto& [variable, finding] : by_variable) {
    const auto same = std::ranges::find_if(findings, [&](const Finding& other) {
      return other.cut == finding.cut && IsSameFault(finding, other);
    });
    if (same == findings.end()) {
      findings.push_back(std::move(finding));
    } else {
      Merge(finding, *same);
    }
  }
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  std::vector<Finding> findings;
  for (const Recording* image : inquiry.images) AddOf(inquiry, *image, findings);
  return findings;
}

}  // namespace whoholds::analysis::unused
