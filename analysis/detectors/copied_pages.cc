#include <algorithm>
#include <map>

#include "analysis/detectors/fork_copy.h"
#include "analysis/detectors/group_lines.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using recording::InheritedGroupRecord;

// Fewer may be the child's own new objects, in gaps between the group's.
constexpr uint32_t kFewestCopiedSamples = 8;

// What one child copied of one group.
struct CopiedPart {
  const Recording* child;
  recording::ObjectGroup group;
  std::string path;
  uint64_t bytes;
  Range lifetime;
};

// The child, its parent and the launcher may each have had the last look.
recording::CopiedSamples SeenByOthers(const Graph& graph, const Trees& trees,
                                      const Recording& child, uint64_t& end) {
  const Member* member = trees.MemberOf(child);
  recording::CopiedSamples most{};
  if (member != nullptr && member->images.front() == &child) most = member->record.copied;
  const Recording* parent = graph.ParentOf(child);
  if (parent == nullptr) return most;
  for (const auto& [killed, tail] : parent->All<recording::KilledChildRecord>()) {
    if (killed.pid != child.header.pid) continue;
    end = std::max(end, killed.time);
    for (size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], killed.copied[i]);
  }
  return most;
}

std::vector<CopiedPart> PartsOf(Graph& graph, const Trees& trees, const Recording& child,
                                uint64_t min_finding) {
  const auto groups = child.All<InheritedGroupRecord>();
  if (groups.empty()) return {};
  Range lifetime{child.header.started, trees.EndOf(child)};
  const recording::CopiedSamples seen = SeenByOthers(graph, trees, child, lifetime.end);
  std::vector<CopiedPart> parts;
  for (size_t i = 0; i < std::min(groups.size(), seen.size()); ++i) {
    const auto& [record, tail] = groups[i];
    const uint64_t samples = record.sample_count;
    const uint64_t copied = std::max<uint64_t>(record.copied, seen[i]);
    if (copied < kFewestCopiedSamples || copied > samples || tail.size() < 8 * samples) continue;
    // Pages that it only has a few objects on would have been copied for the others.
    const uint64_t whole = std::min(record.group.pages * kPageSize, 4 * record.group.bytes);
    const uint64_t bytes = RoundDown(whole / samples * copied, kPageSize);
    if (bytes < min_finding / 8 || IsFromImport(graph, child, record.group.lines)) continue;
    parts.push_back({&child, record.group, std::string(tail.substr(8 * samples)), bytes, lifetime});
  }
  return parts;
}

// Each epoch's workers copy the same pages again, which costs nothing more.
std::vector<CopiedPart> CopiedAtOnce(const std::vector<CopiedPart>& parts) {
  const auto alive_at = [](uint64_t time) {
    return [time](const CopiedPart& part) {
      return part.lifetime.begin <= time && time <= part.lifetime.end;
    };
  };
  uint64_t most = 0;
  uint64_t moment = 0;
  for (const CopiedPart& newest : parts) {
    uint64_t bytes = 0;
    for (const CopiedPart& part : parts)
      bytes += alive_at(newest.lifetime.begin)(part) ? part.bytes : 0;
    if (bytes > most) std::tie(most, moment) = std::pair(bytes, newest.lifetime.begin);
  }
  std::vector<CopiedPart> best;
  std::ranges::copy_if(parts, std::back_inserter(best), alive_at(moment));
  std::ranges::stable_sort(best, std::greater(), &CopiedPart::bytes);
  return best;
}

Finding ToFinding(Graph& graph, const Trees& trees, const std::vector<CopiedPart>& parts) {
  const CopiedPart& largest = parts.front();
  const Recording& child = *largest.child;
  Finding finding{
      .kind = "fork_copy",
      .level = "confirmed",
      .memory = "private",
      .count = largest.group.objects,
      .seconds = Seconds(largest.lifetime.size()),
      .sites =
          SitesOfGroup(graph, child, largest.group.lines, largest.path, graph.UserSourcesOf(child)),
      .evidence =
          "sampled pages of these objects were shared at the fork, and later private to each child",
      .advice =
          "Reading a Python object writes its reference count, which copies its page. Keep the "
          "data in a few large buffers (a numpy array, a tensor, an Arrow table, or pickled "
          "records in one byte array), and make objects only as they are needed."};
  for (const CopiedPart& part : parts) {
    finding.bytes += part.bytes;
    finding.at_peak |= part.lifetime.Contains(trees.TreeOf(child).PeakTime());
    AddOnce(finding.pids, part.child->header.pid, SIZE_MAX);
    AddOnce(finding.holders, part.path, 4);
  }
  finding.detail = absl::StrCat("pages of ", Counted(finding.count, "object"), ", copied by ",
                                Counted(finding.pids.size(), "forked worker"));
  for (const auto& [fork, tail] : child.All<recording::ForkRecord>())
    graph.AddSite(finding.sites, {&child, fork.stack}, "forked");
  return finding;
}

}  // namespace

std::vector<Finding> FindCopiedPages(Graph& graph, const Trees& trees, uint64_t min_finding) {
  // Groups that one line made are one fault.
  std::map<std::pair<decltype(Line().Key()), std::string>, std::vector<CopiedPart>> by_line;
  for (const Recording* image : graph.images()) {
    for (CopiedPart& part : PartsOf(graph, trees, *image, min_finding)) {
      const recording::GroupLines& lines = part.group.lines;
      const bool has_container = lines.container != recording::StackId{};
      const Line& line =
          graph.LineOf({image, has_container ? lines.container : lines.arenas[0].stack});
      const bool is_known = has_container || lines.arenas[0].pages >= lines.sampled_pages / 8;
      by_line[{line.Key(), is_known ? "" : part.path}].push_back(std::move(part));
    }
  }
  std::vector<Finding> findings;
  for (const auto& [key, parts] : by_line) {
    const std::vector<CopiedPart> together = CopiedAtOnce(parts);
    uint64_t bytes = 0;
    for (const CopiedPart& part : together) bytes += part.bytes;
    if (bytes >= std::max<uint64_t>(min_finding, 1))
      findings.push_back(ToFinding(graph, trees, together));
  }
  return findings;
}

}  // namespace whoholds::analysis
