// `second_copy`: bytes that one process held twice.

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "analysis/detect.h"
#include "analysis/detectors/shared/copy_sides.h"
#include "analysis/detectors/shared/device_copies.h"
#include "analysis/detectors/shared/finding_lines.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/detectors/shared/routine_copies.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/most_at_once.h"
#include "analysis/policy.h"
#include "analysis/run/device_sites.h"
#include "analysis/tables/files.h"
#include "analysis/tables/peak.h"
#include "analysis/words.h"
#include "recording/format/dtype.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::second_copy {
namespace {

using recording::CopySiteRecord;
using recording::Overlap;

constexpr size_t kMostOriginals = 3;
constexpr size_t kMostNames = 6;
constexpr size_t kMostFiles = 60;
constexpr size_t kMostHoldersOfSide = 4;

// What one copy site contributes to a finding.
struct Part {
  const Recording* image;
  const CopySiteRecord* site;
  Overlap overlap;
  bool at_peak = false;
  bool open = false;  // The process never reached the end of it.
  bool is_brief = false;
  bool was_compared = false;
  bool is_whole = false;  // Every byte was.
};

uint64_t BytesOf(const std::vector<Part>& parts) {
  uint64_t bytes = 0;
  for (const Part& part : parts) bytes += part.overlap.bytes;
  return bytes;
}

uint64_t OverlapBytes(const Part& part) { return part.overlap.bytes; }

Lifespan PeriodOf(const Part& part) {
  return {part.image->OnMachineClock(part.overlap.begin),
          part.image->OnMachineClock(part.overlap.end)};
}

// The copies of one line in one process.
struct Candidates {
  std::vector<Part> lasting;
  std::vector<Part> at_peak;

  // A short-lived copy is a fault only if the peak would have been clearly lower without it.
  std::vector<Part> Best(const Recording& image, uint64_t min_finding) const {
    const std::vector<Part> lasted = MostAtOnce(lasting, OverlapBytes, PeriodOf);
    const uint64_t bytes = BytesOf(at_peak);
    const bool raised =
        RaisedByPassingCopies(image.header.peak) >=
        std::max(policy::kPeakRiseOfCopy.Of(bytes), policy::kPeakRiseOfMinFinding.Of(min_finding));
    return raised && bytes > BytesOf(lasted) ? at_peak : lasted;
  }
};

// A copy that a worker thread made has no line of its own, but its destination has.
StackRef CopyStack(Run& run, const Recording& image, const CopySiteRecord& site) {
  const StackRef copy{&image, site.copy_stack};
  const StackRef destination{&image, site.destination_stack};
  return run.LineOf(copy).user || !run.LineOf(destination).user ? copy : destination;
}

recording::Memory RedundantMemory(const CopySiteRecord& site) {
  return IsUpload(site) ? site.source_memory : site.destination_memory;
}

bool UserHolds(const std::vector<CopySide>& sides, SiteRole role) {
  return std::ranges::any_of(sides, [&](const CopySide& side) {
    return side.role == role && !side.path.empty() && side.path[0]->kind == EdgeKind::kUserRoot;
  });
}

// A temporary that goes once a larger buffer is filled with repeats of it, as in `tile`, is all
// that was held twice.
Overlap WithoutRepeatsOfTemporary(Run& run, const Recording& image, const CopySiteRecord& site,
                                  Overlap overlap) {
  const auto source = std::ranges::find(image.allocation_sites, site.source_stack,
                                        &recording::AllocationSiteRecord::stack);
  if ((site.relation & recording::kCast) != 0 || source == image.allocation_sites.end() ||
      source->most_at_once == 0 || 2 * source->most_at_once > overlap.bytes)
    return overlap;
  const ProgramTime original_end = PeriodOfStack(image, site.source_stack).end;
  const ProgramTime copy_end = PeriodOfStack(image, site.destination_stack).end;
  if (original_end.IsSet() && (!copy_end.IsSet() || original_end < copy_end) &&
      overlap.longest <= policy::kSlowestFillPerByte * overlap.bytes &&
      !UserHolds(SidesOf(run, image, site), SiteRole::kOriginal))
    overlap.bytes = source->most_at_once;
  return overlap;
}

using GroupKey = std::tuple<LineKey, bool /*was_compared*/, recording::Memory>;

std::map<GroupKey, Candidates> GroupByLine(Run& run, const Recording& image) {
  std::map<GroupKey, Candidates> groups;
  const recording::Header& header = image.header;
  for (const CopySiteRecord& site : image.copy_sites) {
    if (run.AnnotationOf({&image, site.copy_stack}).copies_are_intended ||
        run.AnnotationOf({&image, site.destination_stack}).copies_are_intended)
      continue;
    const auto group = [&](bool was_compared) -> Candidates& {
      return groups[{run.LineOf(CopyStack(run, image, site)).Key(), was_compared,
                     RedundantMemory(site)}];
    };
    const bool checked = (site.evidence & recording::kUnchecked) == 0;
    const bool at_peak = site.at_peak.bytes > 0 && site.peak_serial == header.peak.serial;
    const auto is_whole = [&](Overlap overlap) {
      return site.evidence == recording::kEveryByte ||
             site.whole_bytes >= policy::kRepeatOfProven.Of(overlap.bytes);
    };
    const auto add_lasting = [&](Part part) {
      const auto counted = LastingOverlap(run, image, site, part.overlap);
      if (counted) part.overlap = *counted;
      if (counted) group(part.was_compared).lasting.push_back(part);
    };
    if (site.lasting.bytes > 0)
      add_lasting({&image, &site, WithoutRepeatsOfTemporary(run, image, site, site.lasting),
                   at_peak, false, false, checked, is_whole(site.lasting)});
    // Pinning a batch is how it is sent, so only a pinned copy that lasts counts.
    if (at_peak &&
        std::max(site.source_memory, site.destination_memory) < recording::Memory::kPinned)
      group(checked).at_peak.push_back({&image, &site,
                                        WithoutRepeatsOfTemporary(run, image, site, site.at_peak),
                                        true, false, true, checked, is_whole(site.at_peak)});
    if (header.ending != recording::Ending::kUnknown || site.open_bytes == 0) continue;
    const bool was_equal = site.open_equal_bytes >= policy::kEqualWhileOpen.Of(site.open_bytes);
    const Overlap open{.bytes = was_equal ? site.open_equal_bytes : site.open_bytes,
                       .count = site.open_count,
                       .begin = header.last_event,
                       .end = header.last_event,
                       .longest = header.last_event.Since(site.open_since)};
    add_lasting({&image, &site, open, site.open_since <= header.peak.time, true, false, was_equal,
                 site.open_whole_bytes >= open.bytes});
  }
  return groups;
}

Cause CauseOf(const Part& part) {
  const CopySiteRecord& site = *part.site;
  const auto is = [&](recording::Relation relation) { return (site.relation & relation) != 0; };
  const bool converted = is(recording::kCast) || is(recording::kReordered);
  if (IsUpload(site)) return Cause::kKeptAfterUpload;
  if (site.source_memory == Memory::kFile)
    return converted ? Cause::kConvertedView : Cause::kCopiedView;
  if (is(recording::kSameFile) && !converted) return Cause::kLoadedAgain;
  if (!part.open && site.lasting.bytes == 0) return Cause::kBriefCopy;
  if (is(recording::kCast)) return Cause::kCastCopy;
  if (is(recording::kReordered)) return Cause::kTransposedCopy;
  if (is(recording::kGathered)) return Cause::kGatheredCopy;
  return site.file != recording::FileId{} ? Cause::kCopiedAfterLoad : Cause::kPlainCopy;
}

Facts FactsOf(Run& run, const Part& part) {
  const CopySiteRecord& site = *part.site;
  const StackRef copy = CopyStack(run, *part.image, site);
  const LibraryCall library = run.LibraryCallOf(copy);
  const bool loads_state = std::ranges::any_of(run.PythonFramesOf(copy), [](const Frame& frame) {
    return known::kTorchLoadsState.Is(frame.file, frame.function);
  });
  return {.copy = {.relation = site.relation,
                   .source_type = site.source_type,
                   .destination_type = site.destination_type,
                   .is_tensor = site.destination_allocator == recording::Allocator::kTorch ||
                                site.destination_allocator == recording::Allocator::kTorchMmap,
                   .touches_device =
                       std::max(site.source_memory, site.destination_memory) == Memory::kDevice,
                   .shares_ram = HasIntegratedGpu(*part.image),
                   .was_compared = part.was_compared,
                   .open = part.open,
                   .loads_state = loads_state,
                   .original_is_users =
                       run.LibraryCallOf({part.image, site.source_stack}).package.empty() ||
                       UserHolds(SidesOf(run, *part.image, site), SiteRole::kOriginal)},
          .library = library};
}

// Once mended, one side would never exist. So the copy counts from when both did.
HeldSpan SpanOf(const Part& part) {
  const Recording& image = *part.image;
  const CopySiteRecord& site = *part.site;
  const auto copies = PeriodOfStack(image, site.destination_stack);
  ProgramTime begin = part.overlap.end - part.overlap.longest;
  if (site.first_opened.IsSet()) begin = std::min(begin, site.first_opened);
  const ProgramTime both = std::max(copies.begin, PeriodOfStack(image, site.source_stack).begin);
  const uint64_t filling =
      std::max(part.overlap.longest, policy::kSlowestFillPerByte * part.overlap.bytes);
  if (both.IsSet() && both + filling >= begin) begin = std::min(begin, both);
  ProgramTime end = part.open ? ProgramTime() : std::max(part.overlap.end, site.last_closed);
  // Brief copies below the peak are not examined, so all of the stack's are taken to be alike.
  if (part.is_brief && copies.end.IsSet()) end = std::max(end, copies.end);
  uint64_t bytes = part.overlap.bytes;
  // A line that copies again and again may have had less, or nothing, at the peak.
  const ProgramTime peak = image.header.peak.time;
  const bool is_on_host = std::max(site.source_memory, site.destination_memory) < Memory::kPinned;
  if (is_on_host && !part.open && begin <= peak && peak <= end &&
      site.total_bytes >= policy::kReplacedIfAllocated * bytes)
    bytes = part.at_peak ? std::min(bytes, site.at_peak.bytes) : 0;
  // After a cast it is the original that goes, which may be the smaller.
  const uint64_t from = SizeOf(site.source_type);
  const uint64_t to = SizeOf(site.destination_type);
  if ((site.relation & recording::kCast) != 0 && !IsUpload(site) && from < to)
    bytes = bytes / to * from;
  return analysis::SpanOf(image, begin, end, bytes);
}

Burden BurdenOf(Inquiry& inquiry, const std::vector<Part>& parts) {
  Run& run = inquiry.run;
  Burden burden;
  // The tracker knows how high the peak would have been without brief copies.
  std::map<const Recording*, uint64_t> brief;
  for (const Part& part : parts) {
    const Recording& image = *part.image;
    HeldSpan& span = burden.spans.emplace_back(SpanOf(part));
    if (part.is_brief) {
      const uint64_t raised = RaisedByPassingCopies(image.header.peak);
      span.bytes = std::min(span.bytes, SaturatingSub(raised, brief[&image]));
      brief[&image] += span.bytes;
    }
    burden.stacks.emplace(&image, part.site->destination_stack);
    burden.originals.emplace(&image, part.site->source_stack);
  }
  const Part& largest = parts.front();
  const Recording& image = *largest.image;
  const Overlap& overlap = largest.overlap;
  burden.share_of_run =
      ShareOfRun(image, SaturatingSub(overlap.longest, overlap.end.Since(EndOfProgram(image))));
  if (largest.open) {
    // A process that was killed may have been idle since its last event.
    const MachineTime end = inquiry.trees.EndOf(image);
    const uint64_t idle = end.Since(image.OnMachineClock(image.header.last_event));
    burden.share_of_run =
        std::max(burden.share_of_run, static_cast<double>(overlap.longest + idle) /
                                          static_cast<double>(end.Since(image.header.started) + 1));
  }
  const std::vector<CopySide> sides = SidesOf(run, image, *largest.site);
  burden.lasts_to_end =
      largest.open || overlap.end >= EndOfProgram(image) ||
      (std::ranges::count(sides, SiteRole::kCopy, &CopySide::role) > 0 &&
       IsNearEnd(image, overlap.end) && std::ranges::all_of(sides, [&](const CopySide& side) {
         return LastsToEnd(image, *side.heap, *side.block);
       }));
  burden.is_librarys = !run.LibraryCallOf(CopyStack(run, image, *largest.site)).package.empty();
  // A copy that a library needs for one call is no burden beyond the peak, however long that takes.
  if (burden.is_librarys && !largest.open && overlap.end < EndOfProgram(image) &&
      !UserHolds(sides, SiteRole::kCopy))
    burden.share_of_run = 0;
  // A program that asks wants to hear of what is there now, however young.
  burden.counts_regardless =
      (largest.open && run.IsAsker(image)) || largest.site->was_asked_for != 0;
  return burden;
}

void NameTensors(Run& run, const Part& part, Finding& finding) {
  const CopySiteRecord& site = *part.site;
  if (const recording::File* file = run.FileOf(*part.image, site.file)) {
    AddOnce(finding.files, FriendlyPath(file->path), SIZE_MAX);
    for (const uint64_t offset : site.file_offsets) {
      const auto tensor = std::ranges::find_if(
          file->tensors, [&](const auto& t) { return t.range.Contains(offset - 1); });
      if (tensor != file->tensors.end()) AddOnce(finding.tensors, tensor->label, SIZE_MAX);
    }
  }
  if (finding.tensors.empty() && site.dimensions > 0) {
    const auto shape =
        std::span(site.shape).first(std::min<size_t>(site.dimensions, site.shape.size()));
    finding.tensors.push_back(absl::StrCat(std::string(Describe(site.destination_type).name), "[",
                                           absl::StrJoin(shape, ", "), "]"));
  }
}

void NameHolders(Run& run, const Part& part, Finding& finding) {
  // Each side's plainest path comes before the others, since a summary shows only a few.
  std::vector<std::string> others;
  for (const CopySide& side : SidesOf(run, *part.image, *part.site)) {
    std::vector<std::string> paths = AllHolders(*side.heap, side.path, SIZE_MAX);
    std::erase_if(paths, [&](const std::string& path) { return finding.side_held.contains(path); });
    finding.omitted.holders += CutTo(paths, kMostHoldersOfSide);
    for (const std::string& path : paths) {
      if (finding.side_held.emplace(path, side.role).second)
        (path == paths[0] ? finding.holders : others).push_back(path);
    }
  }
  finding.holders.insert(finding.holders.end(), others.begin(), others.end());
}

Finding ToFinding(Inquiry& inquiry, std::vector<Part> parts) {
  Run& run = inquiry.run;
  // A few small parts that were only sampled do not make the rest less sure. They are left out.
  std::vector<Part> whole = parts;
  std::erase_if(whole, [](const Part& part) { return !part.is_whole; });
  const bool confirmed = BytesOf(whole) > policy::kWholeOfCopy.Of(BytesOf(parts));
  if (confirmed) parts = std::move(whole);
  const Part& largest = parts.front();
  Finding finding{.cause = CauseOf(largest),
                  .level = ConfirmedIf(confirmed),
                  .memory = RedundantMemory(*largest.site),
                  .bytes = BytesOf(parts),
                  .facts = FactsOf(run, largest),
                  .burden = BurdenOf(inquiry, parts)};
  run.AddSite(finding.sites, CopyStack(run, *largest.image, *largest.site), SiteRole::kCopy);
  const StackRef allocated{largest.image, largest.site->destination_stack};
  const Line& line = run.LineOf(allocated);
  if (line.file != finding.sites[0].file || line.line != finding.sites[0].line) {
    run.AddSite(finding.sites, allocated, SiteRole::kAllocated);
  }
  std::vector<StackRef> originals;
  for (const Part& part : parts) {
    finding.count += part.overlap.count;
    finding.seconds = std::max(finding.seconds, Seconds(part.overlap.longest));
    finding.at_peak |= part.at_peak;
    AddOnce(finding.pids, part.image->header.pid, SIZE_MAX);
    NameTensors(run, part, finding);
    originals.push_back({part.image, part.site->source_stack});
  }
  AddLines(run, originals, SiteRole::kOriginal, kMostOriginals, finding);
  NameHolders(run, largest, finding);
  const auto made = std::ranges::find(largest.image->allocation_sites, allocated.id,
                                      &recording::AllocationSiteRecord::stack);
  finding.facts.copy.is_one_block =
      finding.count == 1 || (made != largest.image->allocation_sites.end() &&
                             made->total_bytes >= made->total_blocks * finding.bytes);
  // Whoever asks for every copy means those that they can do something about.
  const Facts::Copy& copy = finding.facts.copy;
  finding.burden.is_passing =
      finding.burden.is_librarys && !largest.open && !copy.loads_state &&
      (!copy.original_is_users || largest.overlap.longest < policy::kLasting);
  finding.omitted.files = CutTo(finding.files, kMostFiles);
  finding.omitted.tensors = CutTo(finding.tensors, kMostNames);
  // The recording names only a few of a line's tensors, but counts them all.
  if (finding.facts.copy.is_tensor && !finding.tensors.empty() &&
      finding.count > finding.tensors.size())
    finding.omitted.tensors = finding.count - finding.tensors.size();
  return finding;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  Run& run = inquiry.run;
  std::map<GroupKey, std::vector<Part>> lines;
  for (const Recording* image : inquiry.images) {
    for (const auto& [key, candidates] : GroupByLine(run, *image)) {
      const std::vector<Part> best = candidates.Best(*image, inquiry.min_finding);
      std::vector<const CopySiteRecord*> sites;
      std::ranges::transform(best, std::back_inserter(sites), &Part::site);
      if (IsRoutine(run, *image, sites, BytesOf(best))) continue;
      std::ranges::copy(best, std::back_inserter(lines[key]));
    }
  }
  std::vector<Finding> findings;
  for (const auto& [key, parts] : lines) {
    const std::vector<Part> together = MostAtOnce(parts, OverlapBytes, PeriodOf);
    if (!together.empty() && BytesOf(together) >= inquiry.min_finding) {
      findings.push_back(ToFinding(inquiry, together));
    }
  }
  return findings;
}

}  // namespace whoholds::analysis::second_copy
