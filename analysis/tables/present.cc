#include "analysis/tables/present.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/account/account.h"
#include "analysis/gpu/devices.h"
#include "analysis/tables/holders.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostPresentRows = 15;

// A mapping's size says nothing of what is resident, and private ones are mostly reservations.
bool IsCountedBySize(const recording::BlockRecord& block) {
  return block.allocator != recording::Allocator::kMmap &&
         block.allocator != recording::Allocator::kTorchMmap;
}

std::vector<Holder> PresentHolders(Run& run, const Recording& image) {
  std::vector<Holder> rows;
  std::set<recording::BlockId> seen;
  if (const recording::Snapshot* snapshot = LatestSnapshot(image)) {
    rows = HoldersIn(run, image, Heap(*snapshot));
    for (const HeldBlock& block : snapshot->blocks) seen.insert(block.id);
  }
  std::map<std::pair<LineKey, recording::Memory>, std::pair<Holder, StackRef>> lines;
  for (const recording::BlockRecord& block : image.live_blocks) {
    if (seen.contains(block.id) || !IsCountedBySize(block)) continue;
    auto& [row, stack] = lines[{run.LineOf({&image, block.stack}).Key(), block.memory}];
    stack = {&image, block.stack};
    row.bytes += block.size;
    ++row.count;
    row.memory = block.memory;
  }
  std::multimap<uint64_t, std::pair<Holder, StackRef>*, std::greater<>> largest;
  for (auto& [key, line] : lines) largest.emplace(line.first.bytes, &line);
  const size_t most = rows.size() + kMostPresentRows;
  for (const auto& [bytes, line] : largest) {
    if (rows.size() == most) break;
    rows.push_back(line->first);
    run.AddSite(rows.back().sites, line->second, SiteRole::kAllocated);
  }
  std::ranges::stable_sort(rows, std::greater(), &Holder::bytes);
  rows.resize(std::min(rows.size(), kMostPresentRows));
  return rows;
}

}  // namespace

const recording::Snapshot* LatestSnapshot(const Recording& image) {
  const auto found =
      std::find_if(image.snapshots.rbegin(), image.snapshots.rend(),
                   [](const auto& s) { return s.record.moment != recording::Moment::kCollection; });
  return found != image.snapshots.rend() ? &*found : nullptr;
}

Present PresentOf(Run& run, const Recording& image) {
  return {PresentAccount(run, image), PresentDevices(run, image), PresentHolders(run, image)};
}

}  // namespace whoholds::analysis
