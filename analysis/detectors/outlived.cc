#include "analysis/detectors/outlived.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/heap/rings.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/user_code.h"
#include "analysis/words.h"
#include "recording/format/api_format.h"

namespace whoholds::analysis {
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

const Heap* HeapBetween(Graph& graph, const Recording& image, uint64_t begin, uint64_t end) {
  for (const Heap& heap : graph.HeapsOf(image)) {
    const recording::SnapshotRecord& record = heap.record();
    if (record.moment != recording::Moment::kCollection && record.whole_heap != 0 &&
        begin <= record.time && record.time <= end)
      return &heap;
  }
  return nullptr;
}

// A test runner keeps arguments, logs, warnings and failures for its reports, which is no fault of
// the test.
bool IsRunners(const Heap& heap, const GraphEdge& edge) {
  const std::string& label = heap.LabelOf(edge);
  return heap.NameOf(edge.to).starts_with("pytest.") || heap.NameOf(edge.to) == "WarningMessage" ||
         (edge.from == Heap::kRoot &&
          (label.starts_with("global _pytest.") || label.starts_with("global sys.last_")));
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
  constexpr std::array kContainers = {"dict", "list", "set", "defaultdict", "OrderedDict"};
  return std::ranges::any_of(heap.Into(block.node), [&](const GraphEdge* edge) {
    return std::ranges::find(kContainers, heap.NameOf(edge->from)) != kContainers.end();
  });
}

bool IsRuntimeFrame(std::string_view module) {
  const std::string_view name = module.substr(module.rfind('/') + 1);
  return name.starts_with("libc.so") || name.starts_with("libstdc++") ||
         name.starts_with("libc++") || name.starts_with("libcudart") ||
         name.starts_with("libcuda.so") || name.starts_with("libcupti");
}

// Libraries set up workspaces and tables on first use, and keep them on purpose.
bool IsProgramsOwn(Graph& graph, const Recording& image, const Survivor& survivor) {
  const SurvivorRecord& record = survivor.record;
  const StackRef stack{&image, record.stack};
  if (graph.LineOf(stack).importing) return false;
  if (record.allocator == Allocator::kDeclared || !survivor.label.empty() ||
      !survivor.owner.empty())
    return true;
  const std::vector<Frame> frames = graph.FramesOf(stack, false);
  if (survivor.held != nullptr && survivor.heap->IsOwned(*survivor.held) &&
      std::ranges::any_of(frames, &Frame::python)) {
    return record.size >= image.header.min_finding ||
           !IsTableOfContainer(*survivor.heap, *survivor.held);
  }
  if (record.memory == recording::Memory::kFile || record.allocator == Allocator::kTorchMmap)
    return true;
  if (record.allocator == Allocator::kTorch) {
    return record.memory == recording::Memory::kPrivate ||
           std::ranges::none_of(graph.FramesOf(stack, true), [](const Frame& frame) {
             return absl::StrContains(frame.function, "orkspace");
           });
  }
  const auto caller = std::ranges::find_if(
      frames, [](const Frame& frame) { return !IsRuntimeFrame(frame.module); });
  return caller != frames.end() && std::ranges::none_of(frames, &Frame::python) &&
         !IsLibraryModule(caller->module);
}

// Those of one check that are the program's fault; none if the check lets that many bytes pass.
std::vector<Survivor> FaultyOf(Graph& graph, const Recording& image,
                               std::vector<Survivor> survivors) {
  const SurvivorRecord first = survivors[0].record;
  const Heap* heap = HeapBetween(graph, image, first.check, first.time);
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
    if (!IsProgramsOwn(graph, image, survivor)) continue;
    bytes += survivor.record.size;
    faulty.push_back(std::move(survivor));
  }
  if (bytes <= first.allowed) faulty.clear();
  return faulty;
}

std::vector<std::string> RingsRound(const Heap& heap, Node node) {
  std::vector<std::string> paths;
  for (const Ring& ring : FindRings(heap, node, 1)) {
    paths.push_back(PathText(heap, ring.loop));
    paths.push_back(PathText(heap, ring.to_goal));
  }
  return paths;
}

void AddHolders(const Survivor& survivor, Finding& finding) {
  if (survivor.held == nullptr) return;
  const Heap& heap = *survivor.heap;
  if (survivor.path.empty()) {
    finding.holders = RingsRound(heap, survivor.held->node);
    if (!finding.holders.empty())
      finding.advice = "Only a cycle holds it: make one of its references weak, or clear it.";
    return;
  }
  // Other paths are listed only where none of them can be the runner's.
  const bool has_runner = std::ranges::any_of(
      heap.by_distance(), [&](Node node) { return heap.NameOf(node).starts_with("pytest."); });
  finding.holders =
      has_runner ? std::vector{PathText(heap, survivor.path)} : AllHolders(heap, *survivor.held);
  Draw(heap, {&survivor.path, 1}, nullptr, finding.drawing);
}

Finding ToFinding(Graph& graph, const Recording& image, std::vector<Survivor>& survivors) {
  std::ranges::stable_sort(survivors, std::greater(),
                           [](const Survivor& each) { return each.record.size; });
  const Survivor& largest = survivors[0];
  Finding finding{
      .kind = "retained",
      .level = "confirmed",
      .memory = NameOf(largest.record.memory),
      .count = survivors.size(),
      .detail = Counted(survivors.size(), "block") + ", outlived '" + largest.scope + "'",
      .sites = {graph.SiteOf({&image, largest.record.stack}, "allocated")},
      .pids = {image.header.pid},
      .evidence = "still allocated where the program expected everything from the scope to be gone",
      .advice = "Drop the reference before the scope ends, or make the block outside the scope."};
  if (largest.record.memory == recording::Memory::kDevice)
    finding.device = DeviceName(largest.record.device);
  AddHolders(largest, finding);
  // Those are of all the stack's blocks, and here each block's own are known.
  finding.sites[0].labels.clear();
  finding.sites[0].owners.clear();
  for (const Survivor& survivor : survivors) {
    const SurvivorRecord& record = survivor.record;
    finding.bytes += record.size;
    finding.seconds = std::max(finding.seconds, Seconds(SaturatingSub(record.check, record.born)));
    finding.at_peak |=
        record.born <= image.header.peak.time && image.header.peak.time <= record.time;
    if (!survivor.label.empty())
      AddOnce(finding.sites[0].labels, survivor.label, kMostSurvivorHolders);
    if (!survivor.owner.empty())
      AddOnce(finding.sites[0].owners, survivor.owner, kMostSurvivorHolders);
  }
  return finding;
}

std::map<uint64_t, std::vector<Survivor>> ChecksOf(const Recording& image) {
  std::map<uint64_t, std::vector<Survivor>> checks;
  for (const auto& [record, tail] : image.All<SurvivorRecord>()) {
    std::vector<std::string> texts = absl::StrSplit(std::string(tail), '\0');
    texts.resize(3);
    checks[record.check].push_back({record, texts[0], texts[1], texts[2]});
  }
  return checks;
}

}  // namespace

std::vector<Finding> FindOutlived(Graph& graph, Claimed& claimed, std::optional<uint64_t> check) {
  std::vector<Finding> findings;
  for (const Recording* image : graph.images()) {
    std::map<std::tuple<decltype(Line().Key()), std::string, recording::Memory>,
             std::vector<Survivor>>
        by_line;
    for (auto& [began, survivors] : ChecksOf(*image)) {
      if (check && began != *check) continue;
      for (Survivor& survivor : FaultyOf(graph, *image, std::move(survivors))) {
        const SurvivorRecord& record = survivor.record;
        if (!claimed.emplace(image, record.block).second) continue;
        by_line[{graph.LineOf({image, record.stack}).Key(), survivor.scope, record.memory}]
            .push_back(std::move(survivor));
      }
    }
    for (auto& [key, survivors] : by_line) findings.push_back(ToFinding(graph, *image, survivors));
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

std::vector<std::string> HoldersOf(Graph& graph, const Recording& image, recording::BlockId block,
                                   uint64_t since) {
  const Heap* heap = HeapBetween(graph, image, since, UINT64_MAX);
  if (heap == nullptr) return {};
  const auto held = std::ranges::find(heap->blocks(), block, &HeldBlock::id);
  if (held == heap->blocks().end()) return {};
  return heap->IsAlive(held->node) ? AllHolders(*heap, *held) : RingsRound(*heap, held->node);
}

}  // namespace whoholds::analysis
