#include "analysis/tables/unfinished.h"

#include <algorithm>
#include <map>

#include "analysis/tables/holders.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostProcesses = 16;
constexpr size_t kMostLines = 15;

void AddLiveBlocks(Graph& graph, const Recording& image, Unfinished& out) {
  struct Total {
    uint64_t bytes = 0;
    uint64_t count = 0;
    recording::Memory memory{};
    recording::StackId stack{};
  };
  std::map<std::pair<decltype(Line().Key()), recording::Memory>, Total> lines;
  for (const recording::BlockRecord& block : image.live_blocks) {
    Total& total = lines[{graph.LineOf({&image, block.stack}).Key(), block.memory}];
    total = {total.bytes + block.size, total.count + 1, block.memory, block.stack};
    out.live_bytes += block.size;
    ++out.live_blocks;
  }
  std::multimap<uint64_t, Total, std::greater<>> largest;
  for (const auto& [key, total] : lines) largest.emplace(total.bytes, total);
  for (const auto& [bytes, total] : largest) {
    if (out.live.size() == kMostLines) break;
    out.live.push_back({.bytes = bytes,
                        .memory = NameOf(total.memory),
                        .sites = {graph.SiteOf({&image, total.stack}, "allocated")},
                        .count = total.count});
  }
}

void AddLastSnapshot(Graph& graph, const Recording& image, Unfinished& out) {
  const auto& heaps = graph.HeapsOf(image);
  const auto last = std::find_if(heaps.rbegin(), heaps.rend(), [](const Heap& heap) {
    return heap.record().moment != recording::Moment::kCollection;
  });
  if (last == heaps.rend()) return;
  out.holders = HoldersIn(graph, image, *last);
  out.snapshot_age = Seconds(SaturatingSub(image.header.last_event, last->record().time));
}

}  // namespace

std::vector<Unfinished> ListUnfinished(Graph& graph, const Trees& trees,
                                       const std::vector<Process>& processes) {
  std::vector<std::pair<Unfinished, size_t>> found;
  for (size_t i = 0; i < graph.images().size(); ++i) {
    const Recording& image = *graph.images()[i];
    if (image.header.ending != recording::Ending::kUnknown ||
        image.header.stop_cause != recording::StopCause::kNone) {
      continue;
    }
    Unfinished each{.pid = image.header.pid,
                    .host = image.host,
                    .label = processes[i].label,
                    .state = "unseen"};
    const Member* member = trees.MemberOf(image);
    const recording::TreeRecord& tree = trees.TreeOf(image).record;
    // The launcher's last look lists whatever outlived the program.
    if (member != nullptr ? member->record.gone != 0 : tree.finished != 0) each.state = "killed";
    if (member != nullptr && member->record.oom_killed != 0) each.state = "oom_killed";
    if (each.state == "oom_killed" || tree.most_used >= tree.limit - (tree.limit / 5))
      each.limit = tree.limit;
    found.emplace_back(std::move(each), i);
  }
  std::ranges::stable_sort(found, std::greater(), [&](const auto& entry) {
    return std::pair(entry.first.state == "oom_killed", processes[entry.second].last.rss);
  });
  std::vector<Unfinished> list;
  for (auto& [each, index] : found) {
    if (list.size() == kMostProcesses) break;
    AddLiveBlocks(graph, *graph.images()[index], each);
    AddLastSnapshot(graph, *graph.images()[index], each);
    list.push_back(std::move(each));
  }
  return list;
}

}  // namespace whoholds::analysis
