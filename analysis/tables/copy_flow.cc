#include "analysis/tables/copy_flow.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/detectors/shared/copy_sides.h"
#include "analysis/detectors/shared/device_copies.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/tables/files.h"
#include "analysis/words.h"
#include "recording/format/dtype.h"
#include "recording/format/history_format.h"

namespace whoholds::analysis {
namespace {

using recording::CopyHistoryRecord;
using recording::CopySiteRecord;

using recording::StackId;

constexpr size_t kMostHops = 2;  // Before the original, and after the copy.
constexpr size_t kMostExactParts = 16;
constexpr int kEvenPoints = 120;
constexpr double kInstant = 1e-4;

// Bytes that were certainly held twice from `begin` to `end`.
struct Box {
  double begin = 0;
  double end = 0;
  uint64_t bytes = 0;
};

// One copy site of the finding.
struct Part {
  const Recording* image = nullptr;
  const CopySiteRecord* site = nullptr;
  std::vector<Box> boxes;
  std::vector<Point> samples;

  // Between two samples, the lower one.
  uint64_t BytesAt(double seconds) const {
    uint64_t bytes = 0;
    const auto next = std::ranges::partition_point(
        samples, [&](const Point& sample) { return sample.seconds <= seconds; });
    if (next != samples.begin() && next != samples.end()) {
      bytes = std::min(std::prev(next)->bytes, next->bytes);
    }
    for (const Box& box : boxes) {
      if (box.begin <= seconds && seconds <= box.end) bytes = std::max(bytes, box.bytes);
    }
    return bytes;
  }
};

uint64_t WeightOf(const CopySiteRecord& site) {
  return std::max({site.lasting.bytes, site.at_peak.bytes, site.open_bytes});
}

template <typename Record>
auto KeyOf(const Record& record) {
  return std::tuple(record.copy_stack, record.destination_stack, record.source_stack, record.file,
                    uint64_t{record.relation});
}

bool Explains(Run& run, const Recording& image, const CopySiteRecord& site,
              const Finding& finding) {
  const Site& blamed = finding.sites[0];
  const auto is_blamed = [&](StackId stack) {
    return run.LineOf({&image, stack}).Key() ==
           Line{blamed.file, blamed.line, blamed.function}.Key();
  };
  // As in the finding, the destination's line stands in for a copy that has none of its own.
  const bool on_line = is_blamed(site.copy_stack) || (!run.LineOf({&image, site.copy_stack}).user &&
                                                      is_blamed(site.destination_stack));
  // Of an upload, it is the host's side that is redundant.
  return on_line &&
         (IsUpload(site) ? site.source_memory : site.destination_memory) == finding.memory;
}

std::vector<Box> BoxesOf(const RunClock& clock, const Recording& image,
                         const CopySiteRecord& site) {
  std::vector<Box> boxes;
  const auto add = [&](ProgramTime begin, ProgramTime end, uint64_t bytes) {
    if (bytes == 0) return;
    boxes.push_back({clock.SecondsOf(image, begin), clock.SecondsOf(image, end), bytes});
  };
  add(site.lasting.begin, site.lasting.end, site.lasting.bytes);
  add(site.at_peak.begin, site.at_peak.end, site.at_peak.bytes);
  if (image.header.ending == recording::Ending::kUnknown) {
    add(site.open_since, image.header.last_event, site.open_bytes);
  }
  return boxes;
}

// Heaviest first.
std::vector<Part> PartsOf(Run& run, const RunClock& clock, const Finding& finding) {
  std::vector<Part> parts;
  for (const Recording* image : run.images()) {
    if (std::ranges::find(finding.pids, image->header.pid) == finding.pids.end()) continue;
    std::map<decltype(KeyOf(CopySiteRecord())), size_t> indices;
    for (const CopySiteRecord& site : image->copy_sites) {
      std::vector<Box> boxes = BoxesOf(clock, *image, site);
      if (boxes.empty() || !Explains(run, *image, site, finding)) continue;
      indices[KeyOf(site)] = parts.size();
      parts.push_back({.image = image, .site = &site, .boxes = std::move(boxes)});
    }
    for (const auto& [history, tail] : image->All<CopyHistoryRecord>()) {
      const auto index = indices.find(KeyOf(history));
      if (index == indices.end()) continue;
      for (size_t i = 0; i < history.bytes.size(); ++i) {
        parts[index->second].samples.push_back(
            {clock.SecondsOf(*image, history.origin + (i * history.interval)), history.bytes[i]});
      }
    }
  }
  std::ranges::stable_sort(parts, std::greater(),
                           [](const Part& part) { return WeightOf(*part.site); });
  return parts;
}

std::vector<Point> HeldTwice(const std::vector<Part>& parts) {
  std::set<double> times;
  double first = parts[0].boxes[0].begin;
  double last = first;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Part& part = parts[i];
    for (const Box& box : part.boxes) {
      first = std::min(first, box.begin);
      last = std::max(last, box.end);
      if (i < kMostExactParts) {
        times.insert({std::max(box.begin - kInstant, 0.0), box.begin, box.end, box.end + kInstant});
      }
    }
    for (const Point& sample : part.samples) {
      if (sample.bytes == 0) continue;
      first = std::min(first, sample.seconds);
      last = std::max(last, sample.seconds);
    }
  }
  times.insert({std::max(first - kInstant, 0.0), last + kInstant});
  for (int i = 0; i <= kEvenPoints; ++i) times.insert(first + ((last - first) * i / kEvenPoints));

  std::vector<Point> points;
  for (const double seconds : times) {
    uint64_t bytes = 0;
    for (const Part& part : parts) bytes += part.BytesAt(seconds);
    const size_t size = points.size();
    if (size >= 2 && points[size - 1].bytes == bytes && points[size - 2].bytes == bytes) {
      points.pop_back();
    }
    points.push_back({seconds, bytes});
  }
  return points;
}

std::optional<Lifetime> LifetimeOf(const RunClock& clock, const Recording& image,
                                   const std::set<StackId>& stacks) {
  ProgramTime born = ProgramTime::Max();
  ProgramTime freed;
  for (const recording::AllocationSiteRecord& site : image.allocation_sites) {
    if (!site.first_born.IsSet() || !stacks.contains(site.stack)) continue;
    born = std::min(born, site.first_born);
    freed = std::max(freed, site.last_freed);
  }
  if (born == ProgramTime::Max()) return std::nullopt;
  const bool stays =
      freed < born ||
      std::ranges::any_of(
          image.live_blocks, [&](const auto& block) { return stacks.contains(block.stack); });
  return Lifetime{clock.SecondsOf(image, born),
                  clock.SecondsOf(image, stays ? std::max(image.header.last_event, born) : freed),
                  !stays};
}

std::string ArrivalOf(const CopySiteRecord& site) {
  if ((site.relation & recording::kCast) != 0) {
    return "cast to " + std::string(Describe(site.destination_type).name);
  }
  if ((site.relation & recording::kReordered) != 0) return "transposed";
  if ((site.relation & recording::kGathered) != 0) return "gathered";
  const bool same_file = (site.relation & recording::kSameFile) != 0;
  return same_file && site.destination_memory != Memory::kDevice ? "loaded again" : "copied";
}

// The copy sites that the bytes passed, in order: `middle`, and its neighbours on either side.
std::vector<const CopySiteRecord*> ChainThrough(const Recording& image,
                                                const CopySiteRecord& middle) {
  std::vector<const CopySiteRecord*> chain = {&middle};
  std::set<StackId> passed = {middle.source_stack, middle.destination_stack};
  const auto neighbour = [&](StackId at, StackId CopySiteRecord::* near,
                             StackId CopySiteRecord::* far) {
    const CopySiteRecord* best = nullptr;
    for (const CopySiteRecord& site : image.copy_sites) {
      const bool fits =
          site.*near == at && !passed.contains(site.*far) && WeightOf(site) >= WeightOf(middle) / 4;
      if (fits && (best == nullptr || WeightOf(site) > WeightOf(*best))) best = &site;
    }
    if (best != nullptr) passed.insert(best->*far);
    return best;
  };
  constexpr auto kSource = &CopySiteRecord::source_stack;
  constexpr auto kDestination = &CopySiteRecord::destination_stack;
  for (size_t hop = 0; hop < kMostHops; ++hop) {
    if (const auto* before = neighbour(chain.front()->source_stack, kDestination, kSource)) {
      chain.insert(chain.begin(), before);
    }
    if (const auto* after = neighbour(chain.back()->destination_stack, kSource, kDestination)) {
      chain.push_back(after);
    }
  }
  return chain;
}

std::vector<Stage> StagesOf(Run& run, const RunClock& clock, const std::vector<Part>& parts,
                            const Finding& finding) {
  const Recording& image = *parts[0].image;
  const CopySiteRecord& largest = *parts[0].site;
  std::set<StackId> originals;
  std::set<StackId> copies;
  for (const Part& part : parts) {
    if (part.image != &image) continue;
    copies.insert(part.site->destination_stack);
    if (run.LineOf({&image, part.site->source_stack}).Key() ==
        run.LineOf({&image, largest.source_stack}).Key()) {
      originals.insert(part.site->source_stack);
    }
  }
  const auto stage = [&](Memory memory, StackId stack, std::string arrival, bool is_original,
                         bool is_copy) {
    Stage made{.memory = memory, .arrival = std::move(arrival)};
    if (is_original || is_copy) made.role = is_copy ? SiteRole::kCopy : SiteRole::kOriginal;
    made.site = is_copy ? finding.sites[0] : run.SiteOf({&image, stack}, made.role);
    made.lifetime = LifetimeOf(clock, image,
                               is_copy       ? copies
                               : is_original ? originals
                                             : std::set{stack});
    return made;
  };

  const std::vector<const CopySiteRecord*> chain = ChainThrough(image, largest);
  std::vector<Stage> stages;
  std::string arrival;
  if (const recording::File* file = run.FileOf(image, largest.file)) {
    stages.push_back({.path = FriendlyPath(file->path)});
    arrival = chain[0]->source_memory == Memory::kFile ? "mapped" : "loaded";
  }
  stages.push_back(
      stage(chain[0]->source_memory, chain[0]->source_stack, arrival, chain[0] == &largest, false));
  for (size_t i = 0; i < chain.size(); ++i) {
    stages.push_back(stage(chain[i]->destination_memory, chain[i]->destination_stack,
                           ArrivalOf(*chain[i]), i + 1 < chain.size() && chain[i + 1] == &largest,
                           chain[i] == &largest));
  }
  return stages;
}

Drawing DrawHolders(const std::vector<CopySide>& sides) {
  Drawing drawing;
  if (sides.empty()) return drawing;
  std::vector<Path> paths;
  paths.reserve(sides.size());
  for (const CopySide& side : sides) paths.push_back(side.heap->PathTo(side.block->node));
  Draw(*sides[0].heap, paths, nullptr, drawing);
  size_t next = 0;
  for (Drawing::Node& node : drawing.nodes) {
    if (node.is_block && next < sides.size()) node.name = NameOf(sides[next++].role);
  }
  return drawing;
}

}  // namespace

CopyFlow FlowOf(Run& run, const RunClock& clock, const Finding& finding) {
  if (finding.kind != Kind::kSecondCopy || finding.sites.empty()) return {};
  const std::vector<Part> parts = PartsOf(run, clock, finding);
  if (parts.empty()) return {};
  return {.stages = StagesOf(run, clock, parts, finding),
          .held_twice = HeldTwice(parts),
          .holders = DrawHolders(SidesOf(run, *parts[0].image, *parts[0].site))};
}

}  // namespace whoholds::analysis
