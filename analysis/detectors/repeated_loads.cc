// `fork_copy`: the same bytes, loaded by several processes of one host.

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "analysis/detect.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/most_at_once.h"
#include "analysis/policy.h"
#include "analysis/tables/files.h"
#include "analysis/tables/holders.h"
#include "analysis/words.h"
#include "recording/format/job_format.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::repeated_loads {
namespace {

using recording::FingerprintRecord;

constexpr size_t kMostLoadNames = 6;
constexpr size_t kMostLoadedFiles = 60;
// Of earlier copies, the ones that a later one is compared with.
constexpr size_t kMostCompared = 20'000;

// How the bytes came into a process.
enum class Way : uint8_t { kUnknown, kFile, kReader, kArgument };

struct Load {
  const Recording* image;
  FingerprintRecord record;
  const recording::File* file;
  Lifespan lifetime;

  Range range() const { return Range::Of(record.offset, record.size); }
};

// Bytes of one load that an older one in another process holds too.
struct LoadPart {
  const Load* copy;
  const Load* original;
  uint64_t bytes;
  Lifespan overlap;
  Way way;
  bool is_whole = false;  // Every byte of both was hashed.
};

// What libraries were doing below the user's innermost line of a stack.
struct Call {
  std::optional<std::pair<std::string, int>> line;  // The user's, if the stack has one.
  bool is_direct = true;                            // No Python function lies below it.
  Way way = Way::kUnknown;
};

Call CallOf(const Run& run, StackRef stack) {
  Call call;
  for (const Frame& frame : run.PythonFramesOf(stack)) {
    if (frame.user) return {std::pair(frame.file, frame.line), call.is_direct, call.way};
    call.is_direct = false;
    const std::string_view name =
        std::string_view(frame.function).substr(frame.function.starts_with('_') ? 1 : 0);
    if (known::kSpawnedMain.Is(frame.file, frame.function))
      return {.is_direct = false, .way = Way::kArgument};
    // Neither a message from another process nor an import is a load.
    if (known::StartsWithWord(name, known::kReceiverWords) ||
        frame.file.starts_with(known::kImportMachinery))
      break;
    if (known::StartsWithWord(name, known::kReaderWords)) call.way = Way::kReader;
  }
  return {.is_direct = false};
}

// Tells how a block got its bytes. Equal bytes alone are no fault, since ranks that start from one
// seed have equal weights, so the recording must show that they were read.
class Ways {
 public:
  explicit Ways(const Run& run) : run_(run) {}

  Way Of(const Load& load) {
    if (load.file != nullptr) return Way::kFile;
    // Compressed and parsed files reach their buffers by ways that no hook sees.
    const Call call = CallOf(run_, {load.image, load.record.stack});
    // A function in C, such as pickle.load, has no frame. It is a reader if its line read
    // something.
    const bool is_unseen_reader =
        call.is_direct && call.line && ReadingLines(*load.image).contains(*call.line);
    return is_unseen_reader ? Way::kReader : call.way;
  }

 private:
  using Lines = std::set<std::pair<std::string, int>>;

  // The user's lines under which a library's reader allocated, or a block was filled from a file.
  const Lines& ReadingLines(const Recording& image) {
    const auto [entry, is_new] = reading_lines_.try_emplace(&image);
    Lines& lines = entry->second;
    if (!is_new) return lines;
    for (const recording::AllocationSiteRecord& site : image.allocation_sites) {
      const Call call = CallOf(run_, {&image, site.stack});
      if (call.line && call.way == Way::kReader) lines.insert(*call.line);
    }
    for (const auto& [record, tail] : image.All<FingerprintRecord>()) {
      const recording::File* file = run_.FileOf(image, record.file);
      if (file == nullptr || IsNoise(*file)) continue;
      if (const Call call = CallOf(run_, {&image, record.stack}); call.line)
        lines.insert(*call.line);
    }
    return lines;
  }

  const Run& run_;
  std::map<const Recording*, Lines> reading_lines_;
};

bool HaveWholeHashes(const FingerprintRecord& a, const FingerprintRecord& b) {
  return a.whole_hash != 0 && b.whole_hash != 0 && a.offset == b.offset && a.size == b.size;
}

bool AreEqual(const FingerprintRecord& a, const FingerprintRecord& b) {
  if (HaveWholeHashes(a, b) && a.whole_hash != b.whole_hash) return false;
  if ((a.exact == 0 || b.exact == 0) && (a.offset != b.offset || a.size != b.size)) return false;
  size_t compared = 0;
  for (size_t i = 0, j = 0; a.HasWindow(i) && b.HasWindow(j);) {
    const uint64_t at_a = a.WindowAt(i);
    const uint64_t at_b = b.WindowAt(j);
    if (at_a == at_b && a.hashes[i] != 0 && b.hashes[j] != 0) {
      if (a.hashes[i] != b.hashes[j]) return false;
      ++compared;
    }
    i += at_a <= at_b ? 1 : 0;
    j += at_b <= at_a ? 1 : 0;
  }
  return compared > 0;
}

bool IsWorthComparing(const FingerprintRecord& record, bool has_file) {
  if (record.size == 0 || record.size > (uint64_t{1} << 50) || record.offset > (uint64_t{1} << 60))
    return false;
  // A tensor that changes is being trained, and the ranks of a job train theirs alike.
  if (record.changed != 0 && record.allocator == recording::Allocator::kTorch) return false;
  std::set<uint32_t> distinct;
  size_t windows = 0;
  size_t absent = 0;
  for (; record.HasWindow(windows); ++windows) {
    distinct.insert(record.hashes[windows]);
    absent += record.hashes[windows] == 0 ? 1 : 0;
  }
  return absent <= policy::kMostAbsentWindows.Of(windows) &&
         (has_file || distinct.size() > policy::kDistinctWindows.Of(windows));
}

using Peers = std::map<std::tuple<std::string, std::string, uint64_t>, std::vector<Load>>;

// By host, and by file or else by size.
Peers GroupLoads(const Inquiry& inquiry) {
  Peers peers;
  for (const Recording* image : inquiry.images) {
    for (const auto& [record, tail] : image->All<FingerprintRecord>()) {
      const recording::File* file = inquiry.run.FileOf(*image, record.file);
      if (!IsWorthComparing(record, file != nullptr) || (file != nullptr && IsNoise(*file)))
        continue;
      const Lifespan lifetime{record.born,
                              record.died.IsSet() ? record.died : inquiry.trees.EndOf(*image)};
      peers[{image->host, file != nullptr ? file->path : "", file != nullptr ? 0 : record.size}]
          .push_back({image, record, file, lifetime});
    }
  }
  for (auto& [key, loads] : peers)
    std::ranges::stable_sort(loads, {}, [](const Load& load) { return load.lifetime.begin; });
  return peers;
}

std::optional<LoadPart> MatchWithOlder(Ways& ways, const Load& copy, std::span<const Load> older) {
  // Of the file, the parts that are matched already.
  std::vector<Range> unmatched = {copy.range()};
  std::optional<LoadPart> part;
  for (const Load& other : older.first(std::min(older.size(), kMostCompared))) {
    const Lifespan overlap = copy.lifetime.Clip(other.lifetime);
    if (other.image->header.pid == copy.image->header.pid || overlap.length() < policy::kLasting ||
        !copy.range().Overlaps(other.range()) || !AreEqual(copy.record, other.record)) {
      continue;
    }
    if (!part) part = LoadPart{&copy, &other, 0, overlap, ways.Of(copy)};
    part->is_whole |= HaveWholeHashes(copy.record, other.record);
    part->overlap.end = std::max(part->overlap.end, overlap.end);
    for (const Range rest : std::exchange(unmatched, {})) {
      part->bytes += rest.Clip(other.range()).size();
      for (const Range side :
           {rest.Clip({0, other.range().begin}), rest.Clip({other.range().end, UINT64_MAX})}) {
        if (!side.empty()) unmatched.push_back(side);
      }
    }
  }
  return part && part->way != Way::kUnknown ? part : std::nullopt;
}

// The line that filled it, unless only the allocation has one of the user's.
StackRef StackOf(Run& run, const Load& load) {
  const StackRef filled{load.image, load.record.filled_by};
  return run.LineOf(filled).user ? filled : StackRef{load.image, load.record.stack};
}

// A reader's file, if it is the only one that both processes passed through a buffer.
std::string CommonFile(const Run& run, const LoadPart& part) {
  std::map<std::string, int> readers;
  for (const Recording* image : {part.copy->image, part.original->image}) {
    for (const recording::FileUseRecord& use : image->file_uses) {
      const recording::File* file = run.FileOf(*image, use.file);
      if (file != nullptr && !IsNoise(*file) && use.most_mapped == 0) ++readers[file->path];
    }
  }
  std::erase_if(readers, [](const auto& entry) { return entry.second < 2; });
  return readers.size() == 1 ? readers.begin()->first : "";
}

void NameFile(const Run& run, const LoadPart& part, Finding& finding) {
  const recording::File* file = part.copy->file;
  if (file == nullptr) {
    const std::string path = part.way == Way::kReader ? CommonFile(run, part) : "";
    if (!path.empty()) AddOnce(finding.files, FriendlyPath(path), SIZE_MAX);
    return;
  }
  AddOnce(finding.files, FriendlyPath(file->path), SIZE_MAX);
  const auto tensor = std::ranges::find_if(
      file->tensors, [&](const auto& each) { return each.range.Overlaps(part.copy->range()); });
  if (tensor != file->tensors.end()) AddOnce(finding.tensors, tensor->label, SIZE_MAX);
}

Finding ToFinding(Run& run, const Trees& trees, const std::vector<LoadPart>& parts) {
  const LoadPart& largest = parts.front();
  // Bytes that changed after a load may be each process's own. A reader's buffer is not held to
  // that, since it also changes while it is being filled.
  const bool changed = largest.copy->record.changed != 0 && largest.way == Way::kFile;
  uint64_t bytes = 0;
  uint64_t whole = 0;
  for (const LoadPart& part : parts) {
    bytes += part.bytes;
    whole += part.is_whole ? part.bytes : 0;
  }
  Finding finding{
      .cause = largest.way == Way::kArgument ? Cause::kPickledArgument : Cause::kRepeatedLoad,
      .level = ConfirmedIf(!changed && whole == bytes),
      .memory = Memory::kPrivate,
      .bytes = bytes,
      .count = parts.size(),
      .facts = {.has_changed = changed}};
  for (const LoadPart& part : parts) {
    const double share = ShareOfRun(*part.copy->image, part.overlap.length());
    finding.burden.share_of_run = std::max(finding.burden.share_of_run, share);
    finding.burden.lasts_to_end |= !part.copy->record.died.IsSet();
    finding.seconds = std::max(finding.seconds, Seconds(part.overlap.length()));
    finding.at_peak |= part.overlap.Contains(trees.TreeOf(*part.copy->image).PeakTime());
    for (const Load* load : {part.original, part.copy})
      AddOnce(finding.pids, load->image->header.pid, SIZE_MAX);
    NameFile(run, part, finding);
  }
  finding.omitted.files = CutTo(finding.files, kMostLoadedFiles);
  finding.omitted.tensors = CutTo(finding.tensors, kMostLoadNames);
  run.AddSite(finding.sites, StackOf(run, *largest.copy), SiteRole::kCopy);
  for (const auto& [stack, role] :
       {std::pair(StackRef{largest.copy->image, largest.copy->record.stack}, SiteRole::kAllocated),
        std::pair(StackOf(run, *largest.original), SiteRole::kOriginal)}) {
    const Line& line = run.LineOf(stack);
    if (line.file != finding.sites[0].file || line.line != finding.sites[0].line)
      run.AddSite(finding.sites, stack, role);
  }
  // A worker may have been killed before its first snapshot.
  for (size_t i = 0; i < std::min(parts.size(), kMostLoadNames) && finding.holders.empty(); ++i) {
    for (const Load* load : {parts[i].copy, parts[i].original}) {
      for (std::string& path : HoldersOfStack(run, *load->image, load->record.stack))
        AddOnce(finding.holders, std::move(path), kMostLoadNames);
    }
  }
  finding.facts.processes = finding.pids.size();
  return finding;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  if (inquiry.images.size() < 2) return {};
  Run& run = inquiry.run;
  const Peers peers = GroupLoads(inquiry);
  Ways ways(run);
  std::map<std::pair<std::string, LineKey>, std::vector<LoadPart>> by_line;
  for (const auto& [key, loads] : peers) {
    for (size_t i = 1; i < loads.size(); ++i) {
      const auto part = MatchWithOlder(ways, loads[i], std::span(loads).first(i));
      if (!part) continue;
      by_line[{loads[i].image->host, run.LineOf(StackOf(run, loads[i])).Key()}].push_back(*part);
    }
  }
  std::vector<Finding> findings;
  for (const auto& [key, parts] : by_line) {
    const std::vector<LoadPart> together = MostAtOnce(parts, &LoadPart::bytes, &LoadPart::overlap);
    uint64_t bytes = 0;
    for (const LoadPart& part : together) bytes += part.bytes;
    if (!inquiry.IsLargeEnough(bytes)) continue;
    Burden& burden = findings.emplace_back(ToFinding(run, inquiry.trees, together)).burden;
    for (const LoadPart& part : parts)
      burden.spans.push_back({part.copy->image, part.overlap, part.bytes});
  }
  return findings;
}

}  // namespace whoholds::analysis::repeated_loads
