// `fork_copy`: the pages of objects that forked children copied by touching reference counts.

#include <algorithm>
#include <map>

#include "analysis/detect.h"
#include "analysis/detectors/shared/group_lines.h"
#include "analysis/most_at_once.h"
#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis::copied_pages {
namespace {

using recording::InheritedGroupRecord;

// What one child copied of one group.
struct CopiedPart {
  const Recording* child;
  recording::ObjectGroup group;
  std::string path;
  uint64_t bytes;
  Lifespan overlap;  // The child's lifetime.
};

// The child, its parent and the launcher each count the copied pages, and any may have counted
// last.
recording::CopiedSamples SeenByOthers(const Run& run, const Trees& trees, const Recording& child,
                                      MachineTime& end) {
  const Member* member = trees.MemberOf(child);
  recording::CopiedSamples most{};
  if (member != nullptr && member->images.front() == &child) most = member->record.copied;
  const Recording* parent = run.ParentOf(child);
  if (parent == nullptr) return most;
  for (const auto& [killed, tail] : parent->All<recording::KilledChildRecord>()) {
    if (killed.pid != child.header.pid) continue;
    end = std::max(end, killed.time);
    for (size_t i = 0; i < most.size(); ++i) most[i] = std::max(most[i], killed.copied[i]);
  }
  return most;
}

std::vector<CopiedPart> PartsOf(Run& run, const Trees& trees, const Recording& child,
                                uint64_t min_finding) {
  const auto groups = child.All<InheritedGroupRecord>();
  if (groups.empty()) return {};
  Lifespan lifetime{child.header.started, trees.EndOf(child)};
  const recording::CopiedSamples seen = SeenByOthers(run, trees, child, lifetime.end);
  const uint64_t page_size = std::max(child.header.page_size, kSmallestPage);
  std::vector<CopiedPart> parts;
  for (size_t i = 0; i < std::min(groups.size(), seen.size()); ++i) {
    const auto& [record, tail] = groups[i];
    const uint64_t samples = record.sample_count;
    const uint64_t copied = std::max<uint64_t>(record.copied, seen[i]);
    if (copied < policy::kFewestCopiedSamples || copied > samples || tail.size() < 8 * samples)
      continue;
    const uint64_t whole =
        std::min(record.group.pages * page_size, policy::kMostPagesPerByte * record.group.bytes);
    const uint64_t bytes = RoundDown(whole / samples * copied, page_size);
    if (bytes < policy::kSmallestPart.Of(min_finding) ||
        IsFromImport(run, child, record.group.lines))
      continue;
    parts.push_back({&child, record.group, std::string(tail.substr(8 * samples)), bytes, lifetime});
  }
  return parts;
}

Finding ToFinding(Run& run, const Trees& trees, const std::vector<CopiedPart>& parts) {
  const CopiedPart& largest = parts.front();
  const Recording& child = *largest.child;
  Finding finding{.cause = Cause::kCopiedPages,
                  .level = Level::kConfirmed,
                  .memory = Memory::kPrivate,
                  .count = largest.group.objects,
                  .seconds = Seconds(largest.overlap.length()),
                  .sites = SitesOfGroup(run, child, largest.group.lines, largest.path,
                                        run.UserSourcesOf(child))};
  for (const CopiedPart& part : parts) {
    finding.bytes += part.bytes;
    finding.at_peak |= part.overlap.Contains(trees.TreeOf(child).PeakTime());
    AddOnce(finding.pids, part.child->header.pid, SIZE_MAX);
    AddOnce(finding.holders, part.path, 4);
  }
  finding.facts.processes = finding.pids.size();
  for (const auto& [fork, tail] : child.All<recording::ForkRecord>())
    run.AddSite(finding.sites, {&child, fork.stack}, SiteRole::kForked);
  return finding;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  Run& run = inquiry.run;
  // Groups that one line made are one fault.
  std::map<std::pair<LineKey, std::string>, std::vector<CopiedPart>> by_line;
  for (const Recording* image : inquiry.images) {
    for (CopiedPart& part : PartsOf(run, inquiry.trees, *image, inquiry.min_finding)) {
      const recording::GroupLines& lines = part.group.lines;
      const bool has_container = lines.container != recording::StackId{};
      const Line& line =
          run.LineOf({image, has_container ? lines.container : lines.arenas[0].stack});
      const bool is_known =
          has_container || lines.arenas[0].pages >= policy::kMadeByLine.Of(lines.sampled_pages);
      by_line[{line.Key(), is_known ? "" : part.path}].push_back(std::move(part));
    }
  }
  std::vector<Finding> findings;
  for (const auto& [key, parts] : by_line) {
    // Each epoch's workers copy the same pages again, which costs nothing more.
    const std::vector<CopiedPart> together =
        MostAtOnce(parts, &CopiedPart::bytes, &CopiedPart::overlap);
    uint64_t bytes = 0;
    for (const CopiedPart& part : together) bytes += part.bytes;
    if (!inquiry.IsLargeEnough(bytes)) continue;
    Burden& burden = findings.emplace_back(ToFinding(run, inquiry.trees, together)).burden;
    for (const CopiedPart& part : parts)
      burden.spans.push_back({part.child, part.overlap, part.bytes});
    burden.share_of_run = 1;  // Of the workers'.
  }
  return findings;
}

}  // namespace whoholds::analysis::copied_pages
