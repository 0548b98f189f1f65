#include "analysis/tables/scopes.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/tables/peak.h"
#include "analysis/words.h"
#include "recording/format/api_format.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostNames = 6;
constexpr size_t kMostScopes = 200;

// Several owners and labels from one stack cannot be paired again.
void AddOwners(const Site& site, std::vector<std::string>& paths) {
  const std::string label = site.labels.size() == 1 ? site.labels[0] : "";
  for (const std::string& owner : site.owners)
    AddOnce(paths, DeclaredPath(owner, label), 2 * kMostNames);
}

// Zeroes the records of a type that `is_outside` picks. They keep their places, which others go by.
template <typename Record, typename Predicate>
void Blank(Recording& image, Predicate is_outside) {
  for (auto& [fixed, tail] : image.others[Record::kType]) {
    Record record;
    fixed.copy(reinterpret_cast<char*>(&record), sizeof record);
    if (is_outside(record)) std::ranges::fill(fixed, '\0');
  }
}

}  // namespace

void AddNames(Finding& finding) {
  for (const Site& site : finding.sites) {
    for (const std::string& label : site.labels) AddOnce(finding.tensors, label, 2 * kMostNames);
    AddOwners(site, finding.holders);
  }
  if (finding.sites.empty() || finding.sites[0].scopes.empty()) return;
  finding.facts.scope = finding.sites[0].scopes.back();
}

void AddNames(Holder& holder) {
  if (!holder.holders.empty() || holder.sites.empty()) return;
  const Site& site = holder.sites[0];
  AddOwners(site, holder.holders);
  if (!holder.holders.empty()) return;
  for (const std::string& label : site.labels) holder.holders.push_back(DeclaredPath("", label));
}

std::vector<ScopeUse> ListScopes(const Run& run) {
  std::map<std::string, ScopeUse> by_name;
  const Recording* largest = LargestImage(run);
  for (const Recording* image : run.images()) {
    for (const recording::AllocationSiteRecord& site : image->allocation_sites) {
      const std::vector<std::string>& scopes = run.AnnotationOf({image, site.stack}).scopes;
      const bool at_peak =
          image == largest && site.attribution_serial == image->header.peak.attribution_serial;
      for (const std::string& name : std::set(scopes.begin(), scopes.end())) {
        ScopeUse& use = by_name.try_emplace(name, ScopeUse{.name = name}).first->second;
        use.blocks += site.total_blocks;
        use.allocated += site.total_bytes;
        use.at_peak += at_peak ? recording::Sum(site.at_peak) : 0;
      }
    }
  }
  std::vector<ScopeUse> rows;
  rows.reserve(by_name.size());
  for (auto& [name, use] : by_name) rows.push_back(std::move(use));
  std::ranges::stable_sort(rows, std::greater(), [](const ScopeUse& use) {
    return std::pair(use.at_peak, use.allocated);
  });
  rows.resize(std::min(rows.size(), kMostScopes));
  return rows;
}

void KeepOnlyScope(std::span<Recording> recordings, const std::string& name) {
  const Run run(recordings);
  for (Recording& image : recordings) {
    const auto is_outside = [&](recording::StackId stack) {
      const std::vector<std::string>& scopes = run.AnnotationOf({&image, stack}).scopes;
      return std::ranges::find(scopes, name) == scopes.end();
    };
    std::erase_if(image.copy_sites, [&](const recording::CopySiteRecord& site) {
      return is_outside(site.copy_stack) && is_outside(site.destination_stack);
    });
    std::erase_if(image.collected, [&](const auto& record) { return is_outside(record.stack); });
    std::erase_if(image.others[recording::SurvivorRecord::kType], [&](const auto& stored) {
      recording::SurvivorRecord record;
      stored.first.copy(reinterpret_cast<char*>(&record), sizeof record);
      return is_outside(record.stack);
    });
    const auto is_group_outside = [&](const auto& record) {
      const recording::GroupLines& lines = record.group.lines;
      return is_outside(lines.container) &&
             std::ranges::all_of(lines.arenas, is_outside, &recording::GroupLines::Share::stack);
    };
    Blank<recording::InheritedGroupRecord>(image, is_group_outside);
    Blank<recording::CountedGroupRecord>(image, is_group_outside);
    Blank<recording::ShareCourseRecord>(
        image, [&](const auto& record) { return is_outside(record.stack); });
    Blank<recording::FingerprintRecord>(
        image, [&](const auto& record) { return is_outside(record.stack); });
    // Other blocks stay, without their bytes, as the originals of copies.
    for (recording::Snapshot& snapshot : image.snapshots) {
      for (HeldBlock& block : snapshot.blocks) {
        if (!is_outside(block.stack)) continue;
        block.size = 0;
        block.resident = {};
      }
    }
    for (recording::AllocationSiteRecord& site : image.allocation_sites) {
      if (is_outside(site.stack)) site.most_at_once = 0;
    }
  }
}

}  // namespace whoholds::analysis
