#include "analysis/tables/unfinished.h"

#include <algorithm>
#include <map>

#include "analysis/account/shares.h"
#include "analysis/policy.h"
#include "analysis/tables/holders.h"
#include "analysis/words.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostProcesses = 16;
constexpr size_t kMostLines = 15;

// An arena goes to whichever line finds the last one full, which may keep nothing. So the arenas
// that one container's objects fill go to the line that adds to it.
std::map<recording::StackId, recording::StackId> ContainersOfArenas(
    const Recording& image, const std::map<recording::StackId, uint64_t>& resident) {
  std::map<recording::StackId, recording::StackId> containers;
  for (const auto& [record, tail] : image.All<recording::CountedGroupRecord>()) {
    const recording::GroupLines& lines = record.group.lines;
    if (lines.container == recording::StackId{} || lines.sampled_pages == 0) continue;
    for (const auto& [stack, pages] : lines.arenas) {
      const auto all = resident.find(stack);
      if (all != resident.end() &&
          record.group.bytes / lines.sampled_pages * pages > policy::kBulkOfGrowth.Of(all->second))
        containers[stack] = lines.container;
    }
  }
  return containers;
}

void AddLiveBlocks(Run& run, const Recording& image, uint64_t last_size, Unfinished& out) {
  struct Total {
    uint64_t bytes = 0;
    uint64_t count = 0;
    recording::Memory memory{};
    recording::StackId stack{};
  };
  std::map<std::pair<LineKey, recording::Memory>, Total> lines;
  // What is resident of a block is known only from the last tally. Later ones share what the
  // process has grown or freed since, unless they are mappings, which may be reservations.
  const Tallied tally = HasTallies(image) ? LatestTally(image) : TallyAtPeak(run, image);
  std::map<recording::StackId, uint64_t> resident;
  for (const Share& share : tally.shares) {
    if (share.sort != Sort::kPool && !share.is_estimate && share.stack != recording::StackId{})
      resident[share.stack] += share.bytes;
  }
  const auto containers = ContainersOfArenas(image, resident);
  std::vector<recording::BlockRecord> blocks = image.live_blocks;
  std::ranges::sort(blocks, {}, &recording::BlockRecord::born);
  std::optional<uint64_t> room;
  // A kill in the middle of a tally leaves new shares beside the old total, which would count
  // twice.
  uint64_t unassigned = std::max(last_size, recording::Sum(tally.state.kernel));
  for (const recording::BlockRecord& block : blocks) {
    const bool is_mapping = block.allocator == recording::Allocator::kMmap ||
                            block.allocator == recording::Allocator::kTorchMmap;
    if (block.born > tally.state.time && !room) {
      room = SaturatingSub(last_size, recording::Sum(tally.state.kernel));
      for (const auto& [stack, bytes] : resident) *room += bytes;
    }
    uint64_t bytes = block.size;
    if (block.memory < Memory::kPinned) {
      uint64_t& left = room && !is_mapping ? *room : resident[block.stack];
      bytes = std::min({bytes, left, unassigned});
      left -= bytes;
      unassigned -= bytes;
    }
    const auto container = is_mapping ? containers.find(block.stack) : containers.end();
    const recording::StackId stack =
        container != containers.end() ? container->second : block.stack;
    Total& total = lines[{run.LineOf({&image, stack}).Key(), block.memory}];
    total = {total.bytes + bytes, total.count + 1, block.memory, stack};
    out.live_bytes += bytes;
    ++out.live_blocks;
  }
  std::multimap<uint64_t, Total, std::greater<>> largest;
  for (const auto& [key, total] : lines) largest.emplace(total.bytes, total);
  for (const auto& [bytes, total] : largest) {
    if (out.live.size() == kMostLines || bytes == 0) break;
    out.live.push_back({.bytes = bytes,
                        .memory = total.memory,
                        .sites = {run.SiteOf({&image, total.stack}, SiteRole::kAllocated)},
                        .count = total.count});
  }
}

void AddLastSnapshot(Run& run, const Recording& image, Unfinished& out) {
  const auto& heaps = run.HeapsOf(image);
  const auto last = std::find_if(heaps.rbegin(), heaps.rend(), [](const Heap& heap) {
    return heap.record().moment != recording::Moment::kCollection &&
           (heap.record().cut_short == 0 || !heap.blocks().empty());
  });
  if (last == heaps.rend()) return;
  out.holders = HoldersIn(run, image, *last);
  out.snapshot_age = Seconds(image.header.last_event.Since(last->record().time));
}

}  // namespace

std::vector<Unfinished> ListUnfinished(Run& run, const Trees& trees,
                                       const std::vector<Process>& processes) {
  std::vector<std::pair<Unfinished, size_t>> found;
  for (size_t i = 0; i < run.images().size(); ++i) {
    const Recording& image = *run.images()[i];
    if (image.header.ending != recording::Ending::kUnknown ||
        image.header.stop_cause != recording::StopCause::kNone || run.IsAsker(image)) {
      continue;
    }
    Unfinished each{.pid = image.header.pid,
                    .host = image.host,
                    .label = processes[i].label,
                    .state = ProcessState::kUnseen};
    const Member* member = trees.MemberOf(image);
    const recording::TreeRecord& tree = trees.TreeOf(image).record;
    // The launcher's last poll lists whatever outlived the program.
    if (member != nullptr ? member->record.gone != 0 : tree.finished != 0)
      each.state = ProcessState::kKilled;
    if (member != nullptr && member->record.oom_killed != 0) each.state = ProcessState::kOomKilled;
    // Its work was over, and what it held then explains nothing.
    if (each.state == ProcessState::kKilled && image.header.teardown.IsSet()) continue;
    if (each.state == ProcessState::kOomKilled ||
        tree.most_used >= tree.limit - policy::kNearLimit.Of(tree.limit))
      each.limit = tree.limit;
    found.emplace_back(std::move(each), i);
  }
  std::ranges::stable_sort(found, std::greater(), [&](const auto& entry) {
    return std::pair(entry.first.state == ProcessState::kOomKilled,
                     processes[entry.second].last.rss);
  });
  std::vector<Unfinished> list;
  for (auto& [each, index] : found) {
    if (list.size() == kMostProcesses) break;
    AddLiveBlocks(run, *run.images()[index], processes[index].last.rss, each);
    AddLastSnapshot(run, *run.images()[index], each);
    list.push_back(std::move(each));
  }
  return list;
}

}  // namespace whoholds::analysis
