#include "analysis/detectors/second_copy.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "analysis/detectors/device_copies.h"
#include "analysis/detectors/most_at_once.h"
#include "analysis/detectors/routine_copies.h"
#include "analysis/tables/files.h"
#include "analysis/tables/holders.h"
#include "analysis/tables/peak.h"
#include "analysis/words.h"
#include "recording/format/dtype.h"

namespace whoholds::analysis {
namespace {

using recording::CopySiteRecord;
using recording::Overlap;

constexpr size_t kMostOriginals = 3;
constexpr size_t kMostNames = 6;

// What one copy site contributes to a finding.
struct Part {
  const Recording* image;
  const CopySiteRecord* site;
  Overlap overlap;
  bool at_peak = false;
  bool open = false;  // The process never reached the end of it.
};

uint64_t BytesOf(const std::vector<Part>& parts) {
  uint64_t bytes = 0;
  for (const Part& part : parts) bytes += part.overlap.bytes;
  return bytes;
}

uint64_t OverlapBytes(const Part& part) { return part.overlap.bytes; }

// The copies of one line in one process.
struct Candidates {
  std::vector<Part> lasting;
  std::vector<Part> at_peak;

  // A short-lived copy is a fault only if the peak would have been clearly lower without it.
  std::vector<Part> Best(const Recording& image, uint64_t min_finding) const {
    const std::vector<Part> lasted = MostAtOnce(lasting, OverlapBytes);
    const uint64_t bytes = BytesOf(at_peak);
    const bool raised =
        RaisedByPassingCopies(image.header.peak) >= std::max(bytes / 4, min_finding / 2);
    return raised && bytes > BytesOf(lasted) ? at_peak : lasted;
  }
};

// A copy that a worker thread made has no line of its own, but its destination has.
StackRef CopyStack(Graph& graph, const Recording& image, const CopySiteRecord& site) {
  const StackRef copy{&image, site.copy_stack};
  const StackRef destination{&image, site.destination_stack};
  return graph.LineOf(copy).user || !graph.LineOf(destination).user ? copy : destination;
}

recording::Memory RedundantMemory(const CopySiteRecord& site) {
  return IsUpload(site) ? site.source_memory : site.destination_memory;
}

using GroupKey = std::tuple<decltype(Line().Key()), bool /*confirmed*/, recording::Memory>;

std::map<GroupKey, Candidates> GroupByLine(Graph& graph, const Recording& image) {
  std::map<GroupKey, Candidates> groups;
  const recording::Header& header = image.header;
  for (const CopySiteRecord& site : image.copy_sites) {
    if (graph.AnnotationOf({&image, site.copy_stack}).copies_are_intended ||
        graph.AnnotationOf({&image, site.destination_stack}).copies_are_intended)
      continue;
    const auto group = [&](bool confirmed) -> Candidates& {
      return groups[{graph.LineOf(CopyStack(graph, image, site)).Key(), confirmed,
                     RedundantMemory(site)}];
    };
    const bool checked = (site.evidence & recording::kUnchecked) == 0;
    const bool at_peak = site.at_peak.bytes > 0 && site.peak_serial == header.peak.serial;
    const auto add_lasting = [&](bool confirmed, Overlap overlap, bool spans_peak, bool open) {
      if (const auto counted = LastingOverlap(graph, image, site, overlap))
        group(confirmed).lasting.push_back({&image, &site, *counted, spans_peak, open});
    };
    if (site.lasting.bytes > 0) add_lasting(checked, site.lasting, at_peak, false);
    // Pinning a batch is how it is sent, so only a pinned copy that lasts counts.
    if (at_peak &&
        std::max(site.source_memory, site.destination_memory) < recording::Memory::kPinned)
      group(checked).at_peak.push_back({&image, &site, site.at_peak, true});
    if (header.ending != recording::Ending::kUnknown || site.open_bytes == 0) continue;
    const bool confirmed = site.open_equal_bytes >= site.open_bytes / 2;
    const Overlap open{.bytes = confirmed ? site.open_equal_bytes : site.open_bytes,
                       .count = site.open_count,
                       .begin = header.last_event,
                       .end = header.last_event,
                       .longest = SaturatingSub(header.last_event, site.open_since)};
    add_lasting(confirmed, open, site.open_since <= header.peak.time, true);
  }
  return groups;
}

std::string DetailOf(const CopySiteRecord& site, uint64_t count) {
  const bool is_tensor = site.destination_allocator == recording::Allocator::kTorch ||
                         site.destination_allocator == recording::Allocator::kTorchMmap;
  std::string detail = Counted(count, is_tensor ? "tensor" : "buffer");
  if (IsUpload(site)) detail += ", kept on the host after the upload";
  if ((site.relation & recording::kCast) != 0) {
    absl::StrAppend(&detail, ", cast from ", std::string(Describe(site.source_type).name), " to ",
                    std::string(Describe(site.destination_type).name));
  }
  if ((site.relation & recording::kReordered) != 0) detail += ", transposed";
  if ((site.relation & recording::kGathered) != 0) detail += ", gathered row by row";
  return detail;
}

std::string EvidenceOf(const Part& part, bool confirmed) {
  const CopySiteRecord& site = *part.site;
  if (!confirmed) {
    if (std::max(site.source_memory, site.destination_memory) == recording::Memory::kDevice)
      return "the copy was seen, but a kernel may have changed it since; --verify-device compares "
             "the bytes";
    return part.open ? "the copy was seen, but the process ended before its bytes were compared"
                     : "the copy was seen, but its bytes were not compared";
  }
  const bool converted = (site.relation & (recording::kCast | recording::kReordered)) != 0;
  const bool whole = site.evidence == recording::kEveryByte && !part.open;
  std::string evidence =
      absl::StrCat(whole ? "all " : "sampled ", converted ? "values" : "bytes", " equal");
  if ((site.relation & recording::kCast) != 0) evidence += " after the cast";
  if ((site.relation & recording::kReordered) != 0) evidence += " in transposed order";
  evidence +=
      part.open ? " at the last look before the recording ends" : " when the first side went";
  if ((site.relation & recording::kByContent) != 0) evidence += "; found by content";
  return evidence;
}

std::string AdviceFor(const Part& part, bool lasted) {
  const CopySiteRecord& site = *part.site;
  const auto is = [&](recording::Relation relation) { return (site.relation & relation) != 0; };
  const bool converted = is(recording::kCast) || is(recording::kReordered);
  if (IsUpload(site))
    return "Drop the host copy once it is uploaded, or load straight to the device.";
  if (site.source_memory == recording::Memory::kFile) {
    return converted ? "Store the file in the form you need, or close it and drop its views once "
                       "they are converted."
                     : "Keep the view and drop the copy, or close the file and drop its views once "
                       "a tensor is copied.";
  }
  if (is(recording::kSameFile) && !converted)
    return "Load this part of the file once and share the result, or map the file.";
  if (!lasted)
    return "Pass a view instead of a copy, or work in pieces, so that both are never whole at "
           "once.";
  if (is(recording::kCast))
    return "Drop each original once it is cast, or create it in the final type.";
  if (is(recording::kReordered))
    return "Keep only one layout: use the transposed view, or drop the original.";
  if (is(recording::kGathered))
    return "Keep the indices instead of the gathered rows, or drop the original.";
  if (site.file != recording::FileId{}) {
    return "Drop what was loaded once it is copied, or use it in place (a view, mmap, or "
           "load_state_dict(assign=True)).";
  }
  return "Keep one of the two: use a view of the original, or drop it once it is copied.";
}

void NameTensors(Graph& graph, const Part& part, Finding& finding) {
  const CopySiteRecord& site = *part.site;
  if (const recording::File* file = graph.FileOf(*part.image, site.file)) {
    AddOnce(finding.files, FriendlyPath(file->path), kMostNames * 10);
    for (const uint64_t offset : site.file_offsets) {
      const auto tensor = std::ranges::find_if(
          file->tensors, [&](const auto& t) { return t.range.Contains(offset - 1); });
      if (tensor != file->tensors.end()) AddOnce(finding.tensors, tensor->label, kMostNames);
    }
  }
  if (finding.tensors.empty() && site.dimensions > 0) {
    const auto shape =
        std::span(site.shape).first(std::min<size_t>(site.dimensions, site.shape.size()));
    finding.tensors.push_back(absl::StrCat(std::string(Describe(site.destination_type).name), "[",
                                           absl::StrJoin(shape, ", "), "]"));
  }
}

Finding ToFinding(Graph& graph, const std::vector<Part>& parts, bool confirmed) {
  const Part& largest = parts.front();
  Finding finding{.kind = "second_copy",
                  .level = confirmed ? "confirmed" : "suspected",
                  .memory = NameOf(RedundantMemory(*largest.site)),
                  .bytes = BytesOf(parts)};
  graph.AddSite(finding.sites, CopyStack(graph, *largest.image, *largest.site), "copy");
  const StackRef allocated{largest.image, largest.site->destination_stack};
  const Line& line = graph.LineOf(allocated);
  if (line.file != finding.sites[0].file || line.line != finding.sites[0].line) {
    graph.AddSite(finding.sites, allocated, "allocated");
  }
  const size_t most_sites = finding.sites.size() + kMostOriginals;
  for (const Part& part : parts) {
    finding.count += part.overlap.count;
    finding.seconds = std::max(finding.seconds, Seconds(part.overlap.longest));
    finding.at_peak |= part.at_peak;
    AddOnce(finding.pids, part.image->header.pid, SIZE_MAX);
    NameTensors(graph, part, finding);
    if (finding.sites.size() < most_sites)
      graph.AddSite(finding.sites, {part.image, part.site->source_stack}, "original");
  }
  // The side that the fix drops comes first.
  recording::StackId needless = largest.site->destination_stack;
  recording::StackId other = largest.site->source_stack;
  if (IsUpload(*largest.site)) std::swap(needless, other);
  finding.holders = HoldersOfBothSides(graph, *largest.image, needless, other);
  finding.detail = DetailOf(*largest.site, finding.count);
  finding.evidence = EvidenceOf(largest, confirmed);
  finding.advice = AdviceFor(largest, largest.open || largest.site->lasting.bytes > 0);
  return finding;
}

}  // namespace

std::vector<Finding> FindSecondCopies(Graph& graph, uint64_t min_finding) {
  std::map<GroupKey, std::vector<Part>> lines;
  for (const Recording* image : graph.images()) {
    for (const auto& [key, candidates] : GroupByLine(graph, *image)) {
      const std::vector<Part> best = candidates.Best(*image, min_finding);
      std::vector<const CopySiteRecord*> sites;
      std::ranges::transform(best, std::back_inserter(sites), &Part::site);
      if (IsRoutine(graph, *image, sites, BytesOf(best))) continue;
      std::ranges::copy(best, std::back_inserter(lines[key]));
    }
  }
  std::vector<Finding> findings;
  for (const auto& [key, parts] : lines) {
    const std::vector<Part> together = MostAtOnce(parts, OverlapBytes);
    if (!together.empty() && BytesOf(together) >= min_finding) {
      findings.push_back(ToFinding(graph, together, std::get<bool>(key)));
    }
  }
  return findings;
}

}  // namespace whoholds::analysis
