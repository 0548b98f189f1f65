#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "analysis/detectors/fork_copy.h"
#include "analysis/detectors/most_at_once.h"
#include "analysis/tables/files.h"
#include "analysis/tables/holders.h"
#include "analysis/words.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {
namespace {

using recording::FingerprintRecord;

constexpr uint64_t kLastingOverlap = 100'000'000;
constexpr size_t kMostLoadNames = 6;
// Of earlier copies, the ones that a later one is compared with.
constexpr size_t kMostCompared = 20'000;

// How the bytes came into a process.
enum class Way : uint8_t { kUnknown, kFile, kReader, kArgument };

struct Load {
  const Recording* image;
  FingerprintRecord record;
  const recording::File* file;
  Range lifetime;

  Range range() const { return Range::Of(record.offset, record.size); }
};

// Bytes of one load that an older one in another process holds too.
struct LoadPart {
  const Load* copy;
  const Load* original;
  uint64_t bytes;
  Range overlap;
  Way way;
};

// Compressed and parsed files reach their buffers by ways that no hook sees. Equal bytes alone
// are no fault: ranks that start from one seed have equal weights.
Way WayOf(Graph& graph, const Load& load) {
  if (load.file != nullptr) return Way::kFile;
  const StackRef stack{load.image, load.record.stack};
  if (graph.LineOf(stack).importing) return Way::kUnknown;
  Way way = Way::kUnknown;
  for (const Frame& frame : graph.PythonFramesOf(stack)) {
    if (frame.user) {
      const std::string source = graph.SourceOf(frame);
      const bool loads = absl::StrContains(source, ".load(") || absl::StrContains(source, ".read(");
      return loads ? Way::kReader : way;
    }
    const std::string name = frame.function.substr(frame.function.starts_with('_') ? 1 : 0);
    if (frame.function == "_main" && frame.file.ends_with("/multiprocessing/spawn.py"))
      return Way::kArgument;
    if (name.starts_with("read") || name.starts_with("load") || name == "genfromtxt")
      way = Way::kReader;
    if (name.starts_with("recv")) return Way::kUnknown;
  }
  return Way::kUnknown;
}

bool AreEqual(const FingerprintRecord& a, const FingerprintRecord& b) {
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
  return absent <= windows / 8 && (has_file || distinct.size() > windows / 2);
}

using Peers = std::map<std::tuple<std::string, std::string, uint64_t>, std::vector<Load>>;

// By host, and by file or else by size.
Peers GroupLoads(const Graph& graph, const Trees& trees) {
  Peers peers;
  for (const Recording* image : graph.images()) {
    for (const auto& [record, tail] : image->All<FingerprintRecord>()) {
      const recording::File* file = graph.FileOf(*image, record.file);
      if (!IsWorthComparing(record, file != nullptr) || (file != nullptr && IsNoise(*file)))
        continue;
      const Range lifetime{record.born, record.died != 0 ? record.died : trees.EndOf(*image)};
      peers[{image->host, file != nullptr ? file->path : "", file != nullptr ? 0 : record.size}]
          .push_back({image, record, file, lifetime});
    }
  }
  for (auto& [key, loads] : peers)
    std::ranges::stable_sort(loads, {}, [](const Load& load) { return load.lifetime.begin; });
  return peers;
}

std::optional<LoadPart> MatchWithOlder(Graph& graph, const Load& copy,
                                       std::span<const Load> older) {
  // Of the file, the parts that are matched already.
  std::vector<Range> unmatched = {copy.range()};
  std::optional<LoadPart> part;
  for (const Load& other : older.first(std::min(older.size(), kMostCompared))) {
    const Range overlap = copy.lifetime.Clip(other.lifetime);
    if (other.image->header.pid == copy.image->header.pid || overlap.size() < kLastingOverlap ||
        !copy.range().Overlaps(other.range()) || !AreEqual(copy.record, other.record)) {
      continue;
    }
    if (!part) part = LoadPart{&copy, &other, 0, overlap, WayOf(graph, copy)};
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
StackRef StackOf(Graph& graph, const Load& load) {
  const StackRef filled{load.image, load.record.filled_by};
  return graph.LineOf(filled).user ? filled : StackRef{load.image, load.record.stack};
}

// A reader's file, if it is the only one that both processes passed through a buffer.
std::string CommonFile(const Graph& graph, const LoadPart& part) {
  std::map<std::string, int> readers;
  for (const Recording* image : {part.copy->image, part.original->image}) {
    for (const recording::FileUseRecord& use : image->file_uses) {
      const recording::File* file = graph.FileOf(*image, use.file);
      if (file != nullptr && !IsNoise(*file) && use.most_mapped == 0) ++readers[file->path];
    }
  }
  std::erase_if(readers, [](const auto& entry) { return entry.second < 2; });
  return readers.size() == 1 ? readers.begin()->first : "";
}

void NameFile(const Graph& graph, const LoadPart& part, Finding& finding) {
  const recording::File* file = part.copy->file;
  if (file == nullptr) {
    const std::string path = part.way == Way::kReader ? CommonFile(graph, part) : "";
    if (!path.empty()) AddOnce(finding.files, FriendlyPath(path), kMostLoadNames);
    return;
  }
  AddOnce(finding.files, FriendlyPath(file->path), kMostLoadNames * 10);
  const auto tensor = std::ranges::find_if(
      file->tensors, [&](const auto& each) { return each.range.Overlaps(part.copy->range()); });
  if (tensor != file->tensors.end()) AddOnce(finding.tensors, tensor->label, kMostLoadNames);
}

Finding ToFinding(Graph& graph, const Trees& trees, const std::vector<LoadPart>& parts) {
  const LoadPart& largest = parts.front();
  // A reader's buffer also changes while it is being filled.
  const bool changed = largest.copy->record.changed != 0 && largest.way == Way::kFile;
  Finding finding{.kind = "fork_copy",
                  .level = changed ? "suspected" : "confirmed",
                  .memory = "private",
                  .count = parts.size()};
  for (const LoadPart& part : parts) {
    finding.bytes += part.bytes;
    finding.seconds = std::max(finding.seconds, Seconds(part.overlap.size()));
    finding.at_peak |= part.overlap.Contains(trees.TreeOf(*part.copy->image).PeakTime());
    for (const Load* load : {part.original, part.copy})
      AddOnce(finding.pids, load->image->header.pid, SIZE_MAX);
    NameFile(graph, part, finding);
  }
  graph.AddSite(finding.sites, StackOf(graph, *largest.copy), "copy");
  for (const auto& [stack, role] :
       {std::pair(StackRef{largest.copy->image, largest.copy->record.stack}, "allocated"),
        std::pair(StackOf(graph, *largest.original), "original")}) {
    const Line& line = graph.LineOf(stack);
    if (line.file != finding.sites[0].file || line.line != finding.sites[0].line)
      graph.AddSite(finding.sites, stack, role);
  }
  // A worker may have been killed before its first snapshot.
  for (size_t i = 0; i < std::min(parts.size(), kMostLoadNames) && finding.holders.empty(); ++i) {
    for (const Load* load : {parts[i].copy, parts[i].original}) {
      for (std::string& path : HoldersOfBothSides(graph, *load->image, load->record.stack, {}))
        AddOnce(finding.holders, std::move(path), kMostLoadNames);
    }
  }
  const std::string processes = absl::StrCat(finding.pids.size(), " processes");
  finding.evidence = absl::StrCat("sampled bytes equal in ", processes, " at the last look",
                                  changed ? ", though changed since they were loaded" : "");
  if (largest.way == Way::kArgument) {
    finding.detail = "pickled to each worker, and held by " + processes;
    finding.advice =
        "A spawned worker gets its own copy of its arguments. Put the data in shared memory "
        "(tensor.share_memory_(), multiprocessing.shared_memory), or map it from a file.";
  } else {
    finding.detail = "loaded privately by " + processes;
    finding.advice =
        "Map the file so that its pages are shared (np.load(mmap_mode='r'), "
        "torch.load(mmap=True)), or load it once, before forking or into shared memory.";
  }
  return finding;
}

}  // namespace

std::vector<Finding> FindRepeatedLoads(Graph& graph, const Trees& trees, uint64_t min_finding) {
  if (graph.images().size() < 2) return {};
  const Peers peers = GroupLoads(graph, trees);
  std::map<std::pair<std::string, decltype(Line().Key())>, std::vector<LoadPart>> by_line;
  for (const auto& [key, loads] : peers) {
    for (size_t i = 1; i < loads.size(); ++i) {
      const auto part = MatchWithOlder(graph, loads[i], std::span(loads).first(i));
      if (!part) continue;
      by_line[{loads[i].image->host, graph.LineOf(StackOf(graph, loads[i])).Key()}].push_back(
          *part);
    }
  }
  std::vector<Finding> findings;
  for (const auto& [key, parts] : by_line) {
    const std::vector<LoadPart> together = MostAtOnce(parts, &LoadPart::bytes);
    uint64_t bytes = 0;
    for (const LoadPart& part : together) bytes += part.bytes;
    if (bytes >= std::max<uint64_t>(min_finding, 1))
      findings.push_back(ToFinding(graph, trees, together));
  }
  return findings;
}

}  // namespace whoholds::analysis
