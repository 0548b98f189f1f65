// `retained`: blocks that were alive when the program expected their scope to have left nothing.
// The program asked, so they are findings whatever their size.

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "analysis/detect.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/heap/rings.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/user_code.h"
#include "analysis/words.h"
#include "recording/format/api_format.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::outlived {
namespace {

using recording::Allocator;
using recording::SurvivorRecord;

constexpr size_t kMostSurvivorHolders = 6;

struct Survivor {
  SurvivorRecord record;
  std::string scope;
  std::string label;
  std::string owner;
  const Heap* heap = nullptr;
  const HeldBlock* held = nullptr;  // Null if no object leads to it.
  Path path;                        // Past everything of pytest's; empty for garbage.
};

// A test runner keeps arguments, logs, warnings and failures for its reports, which is no fault of
// the test.
bool IsRunners(const Heap& heap, const GraphEdge& edge) {
  const std::string& label = heap.LabelOf(edge);
  return heap.NameOf(edge.to).starts_with(known::kPytestTypes) ||
         heap.NameOf(edge.to) == known::kRecordedWarningType ||
         (edge.from == Heap::kRoot && (label.starts_with(known::kPytestRoots) ||
                                       label.starts_with(known::kLastExceptionRoots)));
}

// For each node, the last edge of a shortest path that is not the runner's.
std::vector<const GraphEdge*> PathsPastRunner(const Heap& heap) {
  std::vector<const GraphEdge*> last(heap.size());
  std::vector<Node> reached = {Heap::kRoot};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const GraphEdge* edge : heap.From(reached[i])) {
      if (edge->to == Heap::kRoot || last[edge->to] != nullptr || IsRunners(heap, *edge)) continue;
      last[edge->to] = edge;
      reached.push_back(edge->to);
    }
  }
  return last;
}

bool PassesRunner(const Heap& heap, const Path& path) {
  return std::ranges::any_of(path, [&](const GraphEdge* edge) { return IsRunners(heap, *edge); });
}

Path PathPastRunner(const Heap& heap, const std::vector<const GraphEdge*>& last, Node node) {
  Path path = heap.PathTo(node);
  if (!PassesRunner(heap, path)) return path;
  path.clear();
  for (const GraphEdge* edge = last[node]; edge != nullptr; edge = last[edge->from])
    path.push_back(edge);
  std::ranges::reverse(path);
  return path;
}

// A dictionary or a list that outgrows its table takes a new one, in whichever scope that happens.
bool IsTableOfContainer(const Heap& heap, const HeldBlock& block) {
  return std::ranges::any_of(heap.Into(block.node), [&](const GraphEdge* edge) {
    const std::string& type = heap.NameOf(edge->from);
    return known::IsOneOf(type, known::kDictionaryTypes) ||
           known::IsOneOf(type, known::kOtherContainerTypes);
  });
}

// Libraries set up workspaces and tables on first use, and keep them on purpose.
bool IsProgramsOwn(Run& run, const Recording& image, const Survivor& survivor) {
  const SurvivorRecord& record = survivor.record;
  const StackRef stack{&image, record.stack};
  if (run.LineOf(stack).importing) return false;
  if (record.allocator == Allocator::kDeclared || !survivor.label.empty() ||
      !survivor.owner.empty())
    return true;
  const FrameRefs frames = run.FramesOf(stack, false);
  if (survivor.held != nullptr && survivor.heap->IsOwned(*survivor.held) &&
      std::ranges::any_of(frames, &Frame::python)) {
    return record.size >= image.header.min_finding ||
           !IsTableOfContainer(*survivor.heap, *survivor.held);
  }
  if (record.memory == recording::Memory::kFile || record.allocator == Allocator::kTorchMmap)
    return true;
  if (record.allocator == Allocator::kTorch) {
    return record.memory == Memory::kPrivate || WorkspaceOf(run, stack).empty();
  }
  const auto caller = std::ranges::find_if(frames, [](const Frame& frame) {
    return !known::LibraryIs(frame.module, known::kRuntime | known::kDriver);
  });
  return caller != frames.end() && std::ranges::none_of(frames, &Frame::python) &&
         !IsLibraryModule(caller->get().module);
}

// The survivors of one check that are the program's fault; none if the check allows that many
// bytes.
std::vector<Survivor> FaultyOf(Run& run, const Recording& image, std::vector<Survivor> survivors) {
  const SurvivorRecord first = survivors[0].record;
  const Heap* heap = run.WholeHeapBetween(image, first.check, first.time);
  std::map<recording::BlockId, const HeldBlock*> held;
  std::vector<const GraphEdge*> last;
  if (heap != nullptr) {
    for (const HeldBlock& block : heap->blocks()) held[block.id] = &block;
    last = PathsPastRunner(*heap);
  }
  std::vector<Survivor> faulty;
  uint64_t bytes = 0;
  for (Survivor& survivor : survivors) {
    survivor.heap = heap;
    survivor.held = held[survivor.record.block];
    if (survivor.held != nullptr && heap->IsAlive(survivor.held->node)) {
      survivor.path = PathPastRunner(*heap, last, survivor.held->node);
      if (survivor.path.empty()) continue;
    }
    if (!IsProgramsOwn(run, image, survivor)) continue;
    bytes += survivor.record.size;
    faulty.push_back(std::move(survivor));
  }
  if (bytes <= first.allowed) faulty.clear();
  return faulty;
}

void AddHolders(const Survivor& survivor, Finding& finding) {
  if (survivor.held == nullptr) return;
  const Heap& heap = *survivor.heap;
  if (survivor.path.empty()) {
    finding.holders = RingTexts(heap, survivor.held->node);
    if (!finding.holders.empty()) finding.cause = Cause::kOutlivedInCycle;
    return;
  }
  // Other paths are listed only where none of them can be the runner's.
  const bool has_runner = std::ranges::any_of(heap.by_distance(), [&](Node node) {
    return heap.NameOf(node).starts_with(known::kPytestTypes);
  });
  finding.holders =
      has_runner ? std::vector{PathText(heap, survivor.path)} : AllHolders(heap, *survivor.held);
  Draw(heap, {&survivor.path, 1}, nullptr, finding.drawing);
}

Finding ToFinding(Run& run, const Recording& image, std::vector<Survivor>& survivors) {
  std::ranges::stable_sort(survivors, std::greater(),
                           [](const Survivor& each) { return each.record.size; });
  const Survivor& largest = survivors[0];
  Finding finding{.cause = Cause::kOutlivedScope,
                  .level = Level::kConfirmed,
                  .memory = largest.record.memory,
                  .count = survivors.size(),
                  .sites = {run.SiteOf({&image, largest.record.stack}, SiteRole::kAllocated)},
                  .pids = {image.header.pid},
                  .facts = {.outlived_scope = largest.scope},
                  .burden = {.counts_regardless = true}};
  if (largest.record.memory == recording::Memory::kDevice)
    finding.device = DeviceName(run, image, largest.record.device);
  AddHolders(largest, finding);
  // A site has the names of all its stack's blocks. Keep only those of the survivors.
  finding.sites[0].labels.clear();
  finding.sites[0].owners.clear();
  for (const Survivor& survivor : survivors) {
    const SurvivorRecord& record = survivor.record;
    finding.bytes += record.size;
    finding.burden.spans.push_back(
        SpanOf(image, record.time, survivor.held != nullptr ? survivor.held->died : ProgramTime(),
               record.size));
    finding.seconds = std::max(finding.seconds, Seconds(record.check.Since(record.born)));
    finding.at_peak |=
        record.born <= image.header.peak.time && image.header.peak.time <= record.time;
    if (!survivor.label.empty())
      AddOnce(finding.sites[0].labels, survivor.label, kMostSurvivorHolders);
    if (!survivor.owner.empty())
      AddOnce(finding.sites[0].owners, survivor.owner, kMostSurvivorHolders);
  }
  return finding;
}

std::map<ProgramTime, std::vector<Survivor>> ChecksOf(const Recording& image) {
  std::map<ProgramTime, std::vector<Survivor>> checks;
  for (const auto& [record, tail] : image.All<SurvivorRecord>()) {
    std::vector<std::string> texts = absl::StrSplit(std::string(tail), '\0');
    texts.resize(3);
    checks[record.check].push_back({record, texts[0], texts[1], texts[2]});
  }
  return checks;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  Run& run = inquiry.run;
  std::vector<Finding> findings;
  for (const Recording* image : inquiry.images) {
    std::map<std::tuple<LineKey, std::string, recording::Memory>, std::vector<Survivor>> by_line;
    for (auto& [began, survivors] : ChecksOf(*image)) {
      if (inquiry.check && began != *inquiry.check) continue;
      for (Survivor& survivor : FaultyOf(run, *image, std::move(survivors))) {
        const SurvivorRecord& record = survivor.record;
        if (!inquiry.claimed.emplace(image, record.block).second) continue;
        by_line[{run.LineOf({image, record.stack}).Key(), survivor.scope, record.memory}].push_back(
            std::move(survivor));
      }
    }
    for (auto& [key, survivors] : by_line) findings.push_back(ToFinding(run, *image, survivors));
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

}  // namespace whoholds::analysis::outlived
