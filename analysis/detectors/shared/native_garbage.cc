#include "analysis/detectors/shared/native_garbage.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/run/device_names.h"
#include "analysis/run/native_names.h"
#include "analysis/words.h"
#include "recording/format/native_format.h"

namespace whoholds::analysis {
namespace {

using recording::NativeGarbageRecord;
using recording::NativeScanRecord;
using Steps = std::vector<std::string>;

constexpr size_t kMostNativeSites = 5;
// The largest stack's bytes, divided by these, are the least that is worth a mention.
constexpr uint64_t kSmallestShownSite = 64;
constexpr uint64_t kNotableSample = 8;

void AddParts(const Recording& image, NativeGarbage wanted, NativeNames& names,
              std::vector<NativePart>& parts) {
  const auto scans = image.All<NativeScanRecord>();
  if (scans.empty()) return;
  for (const auto& [record, tail] : image.All<NativeGarbageRecord>()) {
    if (record.scan != scans.back().record.id) continue;
    const Steps texts = absl::StrSplit(std::string(tail), '\0', absl::SkipEmpty());
    const bool has_loop = std::min<size_t>(record.loop_steps, texts.size()) >= 2;
    if (has_loop != (wanted == NativeGarbage::kInCycle)) continue;
    NativePart& part = parts.emplace_back(NativePart{&image, scans.back().record, record});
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

Finding ToFinding(Run& run, const std::vector<const NativePart*>& parts) {
  const NativePart& largest = *parts[0];
  Finding finding{.level = ConfirmedIf(largest.scan.certain != 0),
                  .memory = largest.record.memory,
                  .facts = {.scanned_at_end = largest.scan.at_end != 0},
                  .burden = {.counts_regardless = true}};
  if (largest.record.memory == recording::Memory::kDevice)
    finding.device = DeviceName(run, *largest.image, largest.record.device);

  std::vector<StackRef> stacks;
  for (const NativePart* part : parts) {
    const NativeGarbageRecord& record = part->record;
    finding.bytes += record.bytes;
    finding.burden.spans.push_back(SpanOf(*part->image, record.born, {}, record.bytes));
    finding.burden.stacks.emplace(part->image, record.stack);
    finding.count += record.count;
    finding.facts.has_sampled_stacks |=
        !record.born.IsSet() && record.bytes >= largest.record.bytes / kNotableSample;
    if (record.born.IsSet()) {
      finding.seconds = std::max(finding.seconds, Seconds(part->scan.time.Since(record.born)));
      finding.at_peak |= record.born <= part->image->header.peak.time;
    }
    AddOnce(finding.pids, part->image->header.pid, SIZE_MAX);
    if (record.bytes >= largest.record.bytes / kSmallestShownSite) stacks.push_back(part->stack());
  }
  AddLines(run, stacks, SiteRole::kAllocated, kMostNativeSites, finding);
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

std::vector<Finding> FindNativeGarbage(
    Inquiry& inquiry, NativeGarbage wanted, absl::FunctionRef<LineKey(const NativePart&)> fault_of,
    absl::FunctionRef<void(const NativePart&, Finding&)> describe) {
  Run& run = inquiry.run;
  NativeNames names;
  std::vector<NativePart> parts;
  for (const Recording* image : inquiry.images) AddParts(*image, wanted, names, parts);
  // What a library loses as it is imported is nothing that its user can mend.
  std::erase_if(parts, [&](const NativePart& part) { return run.LineOf(part.stack()).importing; });
  for (NativePart& part : parts) LeaveOutClaimed(inquiry.claimed, part);
  std::ranges::stable_sort(parts, std::greater(),
                           [](const NativePart& part) { return part.record.bytes; });
  std::map<std::tuple<LineKey, bool, Memory>, std::vector<const NativePart*>> groups;
  for (const NativePart& part : parts)
    groups[{fault_of(part), part.scan.certain != 0, part.record.memory}].push_back(&part);
  std::vector<Finding> findings;
  for (const auto& [key, group] : groups) {
    uint64_t bytes = 0;
    for (const NativePart* part : group) bytes += part->record.bytes;
    if (!inquiry.IsLargeEnough(bytes)) continue;
    describe(*group[0], findings.emplace_back(ToFinding(run, group)));
    for (const NativePart* part : group) {
      for (const recording::BlockId block : part->blocks)
        inquiry.claimed.emplace(part->image, block);
    }
  }
  return findings;
}

}  // namespace whoholds::analysis
