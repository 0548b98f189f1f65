#include "analysis/detectors/native_garbage.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/native_names.h"
#include "analysis/words.h"
#include "recording/format/native_format.h"

namespace whoholds::analysis {
namespace {

using recording::NativeGarbageRecord;
using recording::NativeScanRecord;
using Steps = std::vector<std::string>;

constexpr size_t kMostNativeSites = 5;

// The garbage from one stack, in one process.
struct NativePart {
  const Recording* image;
  NativeScanRecord scan;
  NativeGarbageRecord record;
  Steps loop;  // Both end in the name of an object.
  Steps path;
  std::vector<recording::BlockId> blocks;

  StackRef stack() const { return {image, record.stack}; }
};

void AddParts(const Recording& image, NativeNames& names, std::vector<NativePart>& parts) {
  const auto scans = image.All<NativeScanRecord>();
  if (scans.empty()) return;
  for (const auto& [record, tail] : image.All<NativeGarbageRecord>()) {
    if (record.scan != scans.back().record.id) continue;
    NativePart& part = parts.emplace_back(NativePart{&image, scans.back().record, record});
    const Steps texts = absl::StrSplit(std::string(tail), '\0', absl::SkipEmpty());
    for (const std::string& text : texts) {
      if (part.loop.size() < record.loop_steps) {
        part.loop.push_back(names.Answer(text));
      } else if (part.path.size() < record.path_steps) {
        part.path.push_back(names.Answer(text));
      } else if (uint64_t id = 0; absl::SimpleAtoi(text, &id)) {
        part.blocks.push_back(recording::BlockId{id});
      }
    }
  }
}

// One stack's blocks are taken to be of one size.
void LeaveOutClaimed(const Claimed& claimed, NativePart& part) {
  const size_t all = part.blocks.size();
  if (std::erase_if(part.blocks,
                    [&](auto block) { return claimed.contains({part.image, block}); }) == 0)
    return;
  part.record.count = part.blocks.size();
  part.record.bytes = part.record.bytes / all * part.blocks.size();
}

std::string TextOf(const Steps& steps) {
  Steps folded;
  for (auto step = steps.begin(); step != steps.end();) {
    const auto end =
        std::find_if(step, steps.end(), [&](const auto& next) { return next != *step; });
    const bool folds = end - step > 2;
    folded.push_back(folds ? absl::StrCat(*step, " (", end - step, " times)") : *step);
    step = folds ? end : step + 1;
  }
  return absl::StrJoin(folded, " -> ");
}

// The same, wherever the loop was entered and however long it is.
std::string ShapeOf(const Steps& loop) {
  std::set<std::string> steps;
  for (const std::string& step : std::span(loop).first(loop.size() - 1))
    steps.insert(WithoutIndices(step));
  return absl::StrJoin(steps, " ");
}

// A lone member makes a better weak pointer than a container's element, which a step with no type
// follows.
size_t StepToCut(const Steps& loop) {
  const size_t count = loop.size() - 1;
  const auto rank = [&](size_t i) {
    return std::pair(!loop[i].starts_with('['), !loop[(i + 1) % count].starts_with('['));
  };
  size_t best = 0;
  for (size_t i = 1; i < count; ++i) best = rank(i) >= rank(best) ? i : best;
  return best;
}

void DescribeCycle(const NativePart& part, Finding& finding) {
  const size_t count = part.loop.size() - 1;
  const size_t cut = StepToCut(part.loop);
  finding.cut = part.loop[cut];
  finding.advice = absl::StrCat("Cut ", finding.cut,
                                ": make one pointer in the loop a weak one, or reset it when the "
                                "object is done with.");
  Drawing& drawing = finding.drawing;
  const auto add_node = [&](const std::string& step) {
    const std::string type = step.substr(0, step.find_last_of(".["));
    drawing.nodes.push_back({type.empty() ? "block" : type});
  };
  for (size_t i = 0; i < count; ++i) {
    add_node(part.loop[i]);
    drawing.edges.push_back({i, (i + 1) % count, part.loop[i], i == cut});
  }
  if (part.path.size() < 2) return;
  drawing.nodes.push_back({part.path.back(), true});
  drawing.edges.push_back({0, count, TextOf({part.path.begin(), part.path.end() - 1})});
}

Finding ToFinding(Graph& graph, const std::vector<const NativePart*>& parts) {
  const NativePart& largest = *parts[0];
  const bool is_cycle = largest.loop.size() >= 2;
  Finding finding{.kind = is_cycle ? "cycle" : "leak",
                  .level = largest.scan.certain != 0 ? "confirmed" : "suspected",
                  .memory = NameOf(largest.record.memory)};
  if (largest.record.memory == recording::Memory::kDevice)
    finding.device = DeviceName(largest.record.device);
  bool is_sampled = false;
  for (const NativePart* part : parts) {
    const NativeGarbageRecord& record = part->record;
    finding.bytes += record.bytes;
    finding.count += record.count;
    is_sampled |= record.born == 0 && record.bytes >= largest.record.bytes / 8;
    if (record.born != 0) {
      finding.seconds =
          std::max(finding.seconds, Seconds(SaturatingSub(part->scan.time, record.born)));
      finding.at_peak |= record.born <= part->image->header.peak.time;
    }
    AddOnce(finding.pids, part->image->header.pid, SIZE_MAX);
    if (finding.sites.size() < kMostNativeSites && record.bytes >= largest.record.bytes / 64)
      graph.AddSite(finding.sites, part->stack(), "allocated");
  }
  finding.detail = Counted(finding.count, "block");
  finding.evidence = absl::StrCat(
      is_cycle
          ? "the loop's own pointers account for its reference counts, and nothing else led to it"
          : "no pointer led to it from a global, a stack or a live block",
      largest.scan.at_end != 0 ? " when the program ended" : " at the last scan",
      largest.scan.certain != 0 ? "" : ", but that scan may have missed a pointer",
      is_sampled ? "; small blocks are shared out among lines by sampled stacks" : "");
  if (is_cycle) {
    finding.holders.push_back(TextOf(largest.loop));
    DescribeCycle(largest, finding);
  } else {
    finding.advice = largest.path.empty()
                         ? "Free it on every path, or give it to a std::unique_ptr or a container."
                         : "The block that points to it was lost too: free that, or give it to a "
                           "std::unique_ptr.";
  }
  if (!largest.path.empty())
    finding.holders.push_back((is_cycle ? "" : "a lost block -> ") + TextOf(largest.path));
  return finding;
}

}  // namespace

uint64_t BytesInNativeCycles(const Recording& image, recording::StackId stack) {
  const auto scans = image.All<NativeScanRecord>();
  uint64_t bytes = 0;
  for (const auto& [record, tail] : image.All<NativeGarbageRecord>()) {
    if (!scans.empty() && record.scan == scans.back().record.id && record.stack == stack &&
        record.loop_steps > 0)
      bytes += record.bytes;
  }
  return bytes;
}

std::vector<Finding> FindNativeGarbage(Graph& graph, uint64_t min_finding, Claimed& claimed) {
  NativeNames names;
  std::vector<NativePart> parts;
  for (const Recording* image : graph.images()) AddParts(*image, names, parts);
  // What a library loses as it is imported is nothing that its user can mend.
  std::erase_if(parts,
                [&](const NativePart& part) { return graph.LineOf(part.stack()).importing; });
  for (NativePart& part : parts) LeaveOutClaimed(claimed, part);
  std::ranges::stable_sort(parts, std::greater(),
                           [](const NativePart& part) { return part.record.bytes; });
  // One finding for a leak's line, and for all the lines whose blocks hang from one shape of cycle.
  using Key = std::tuple<std::string, decltype(Line().Key()), bool, recording::Memory>;
  std::map<Key, std::vector<const NativePart*>> groups;
  for (const NativePart& part : parts) {
    const bool is_cycle = part.loop.size() >= 2;
    groups[{is_cycle ? ShapeOf(part.loop) : "",
            (is_cycle ? Line() : graph.LineOf(part.stack())).Key(), part.scan.certain != 0,
            part.record.memory}]
        .push_back(&part);
  }
  std::vector<Finding> findings;
  for (const auto& [key, group] : groups) {
    uint64_t bytes = 0;
    for (const NativePart* part : group) bytes += part->record.bytes;
    if (bytes < std::max<uint64_t>(min_finding, 1)) continue;
    findings.push_back(ToFinding(graph, group));
    for (const NativePart* part : group) {
      for (const recording::BlockId block : part->blocks) claimed.emplace(part->image, block);
    }
  }
  return findings;
}

}  // namespace whoholds::analysis
