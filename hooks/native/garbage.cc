#include "hooks/native/garbage.h"

#include <algorithm>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "hooks/native/small_heap.h"

namespace whoholds::hooks::native {
namespace {

using recording::Allocator;
using recording::Memory;
using recording::NativeGarbageRecord;

constexpr size_t kMostGroups = 100;
constexpr size_t kMostSteps = 40;

// Garbage hangs from components that no other garbage points to. Such a component is a cycle if its
// own pointers account for the whole reference count of each counted object in it. Otherwise some
// owner was lost, and that is a leak, however the blocks point at each other.
class Garbage {
 public:
  struct Origin {
    uint32_t node = kNone;  // In a cycle, a counted one.
    bool is_cycle = false;
  };

  explicit Garbage(const PointerGraph& graph) : graph_(graph), origins_(graph.nodes().size()) {
    const std::vector<uint32_t> finished = ByFinish();
    for (auto source = finished.rbegin(); source != finished.rend(); ++source) {
      if (origins_[*source].node == kNone) Claim(*source);
    }
  }

  // Its `node` is kNone for a block that is alive.
  const Origin& OriginOf(uint32_t index) const { return origins_[index]; }

  // The shortest, of at least one step.
  std::vector<const Pointer*> PathBetween(uint32_t start, uint32_t goal) const {
    absl::flat_hash_map<uint32_t, const Pointer*> ways;
    std::vector<uint32_t> queue = {start};
    for (size_t i = 0; i < queue.size() && !ways.contains(goal); ++i) {
      for (const Pointer& pointer : graph_.From(queue[i])) {
        // A member container points back into its object, and that is no reference to it.
        const bool is_inner =
            pointer.to == start && (pointer.from == start || !graph_.IsCounted(pointer));
        if (Leads(pointer) && !is_inner && ways.try_emplace(pointer.to, &pointer).second)
          queue.push_back(pointer.to);
      }
    }
    std::vector<const Pointer*> path;
    if (!ways.contains(goal)) return path;
    for (path = {ways[goal]}; path.back()->from != start;) path.push_back(ways[path.back()->from]);
    std::ranges::reverse(path);
    return path;
  }

  // An object's pointer to itself comes last, and of several the last: enable_shared_from_this puts
  // a weak one in front.
  std::vector<const Pointer*> LoopThrough(uint32_t start) const {
    std::vector<const Pointer*> loop = PathBetween(start, start);
    if (!loop.empty()) return loop;
    for (const Pointer& pointer : graph_.From(start)) {
      if (pointer.to == start && graph_.IsCounted(pointer)) loop = {&pointer};
    }
    return loop;
  }

 private:
  bool Leads(const Pointer& pointer) const {
    return !pointer.ignored && graph_.WayTo(pointer.to) == nullptr;
  }

  // In the order in which a depth-first search leaves them. The last lies in such a component, and
  // so does the last of what that does not reach.
  std::vector<uint32_t> ByFinish() const {
    std::vector<uint32_t> finished;
    std::vector<bool> seen(graph_.nodes().size());
    std::vector<std::pair<uint32_t, uint32_t>> path;
    for (uint32_t start = 0; start < seen.size(); ++start) {
      if (seen[start] || graph_.WayTo(start) != nullptr) continue;
      seen[start] = true;
      for (path.emplace_back(start, 0); !path.empty();) {
        const auto pointers = graph_.From(path.back().first);
        if (path.back().second == pointers.size()) {
          finished.push_back(path.back().first);
          path.pop_back();
        } else if (const Pointer& next = pointers[path.back().second++];
                   Leads(next) && !seen[next.to]) {
          seen[next.to] = true;
          path.emplace_back(next.to, 0);
        }
      }
    }
    return finished;
  }

  Origin Judge(uint32_t source) const {
    std::vector<uint32_t> members = {source};
    absl::flat_hash_set<uint32_t> seen = {source};
    Origin origin{source};
    size_t counted = 0;
    bool is_closed = true;
    for (size_t i = 0; i < members.size(); ++i) {
      const uint32_t member = members[i];
      uint32_t references = 0;
      for (const Pointer* pointer : graph_.Into(member)) {
        if (pointer->is_root || pointer->ignored) continue;
        references += graph_.IsCounted(*pointer) ? 1 : 0;
        if (seen.insert(pointer->from).second) members.push_back(pointer->from);
      }
      const Node& node = graph_.nodes()[member];
      if (node.owners == 0) continue;
      is_closed &= references >= node.references;
      // Paths read best from an object of the user's own.
      if (counted++ == 0 || graph_.nodes()[origin.node].type->is_tensor) origin.node = member;
    }
    return counted > 0 && is_closed ? Origin{origin.node, true} : Origin{source};
  }

  void Claim(uint32_t source) {
    const Origin origin = origins_[source] = Judge(source);
    for (std::vector<uint32_t> waiting = {source}; !waiting.empty();) {
      const uint32_t index = waiting.back();
      waiting.pop_back();
      for (const Pointer& pointer : graph_.From(index)) {
        if (!Leads(pointer) || origins_[pointer.to].node != kNone) continue;
        origins_[pointer.to] = origin;
        waiting.push_back(pointer.to);
      }
    }
  }

  const PointerGraph& graph_;
  std::vector<Origin> origins_;
};

struct Group {
  NativeGarbageRecord record;
  uint32_t shown = kNone;
  std::string ids;
};
using Groups =
    absl::btree_map<std::tuple<bool /*cycle*/, bool /*small*/, tracker::StackId, Memory>, Group>;

// A pool may know its blocks by number, and a mapping may be meant to stay.
bool CanLeak(const Node& node) {
  const Allocator allocator = node.block->allocator;
  return node.block->memory == Memory::kPrivate &&
         (node.manager != kNone || allocator == Allocator::kMalloc ||
          allocator == Allocator::kNew || allocator == Allocator::kTorch);
}

void AddLargeBlocks(const PointerGraph& graph, const Garbage& garbage,
                    const tracker::BlockTable& blocks, Groups& groups) {
  for (uint32_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const Garbage::Origin& origin = garbage.OriginOf(index);
    if (node.block == nullptr || origin.node == kNone || !(origin.is_cycle || CanLeak(node)) ||
        blocks.HeldBlockAt(node.range.begin) != node.block) {
      continue;
    }
    const tracker::Block& block = *node.block;
    Group& group = groups[{origin.is_cycle, false, block.stack, block.memory}];
    group.record.bytes += block.IsMapping() ? recording::Sum(block.ResidentByKind()) : block.size;
    if (group.record.count++ == 0 || block.born < group.record.born) {
      group.record.born = block.born;
      group.record.device = block.device;
      group.shown = index;
    }
    group.ids += std::to_string(static_cast<uint64_t>(block.id)) + '\0';
  }
}

// Their total is exact, and is shared out among the stacks that were sampled.
void AddSmallBlocks(const PointerGraph& graph, const Garbage& garbage,
                    const tracker::Samples& all_samples, bool cycles, Groups& groups) {
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t samples = 0;
  absl::btree_map<tracker::StackId, std::pair<uint64_t, uint32_t>> by_stack;
  for (uint32_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const Garbage::Origin& origin = garbage.OriginOf(index);
    if (node.block != nullptr || origin.node == kNone || origin.is_cycle != cycles) continue;
    bytes += node.range.size();
    ++count;
    const tracker::Samples::Sample* sample = all_samples.Find(node.range.begin);
    samples += sample != nullptr ? sample->bytes / kKiB : 0;
    // What a forked child inherited is its parent's to report.
    if (sample == nullptr || sample->is_inherited) continue;
    by_stack.try_emplace(sample->stack, 0, index).first->second.first += sample->bytes / kKiB;
  }
  for (const auto& [stack, share] : by_stack) {
    groups[{cycles, true, stack, Memory::kPrivate}] = {
        .record = {.bytes = bytes * share.first / samples, .count = count * share.first / samples},
        .shown = share.second};
  }
}

uint32_t AddSteps(Names& names, std::span<const Pointer* const> path, std::string& tail) {
  std::vector<std::string> steps;
  uint32_t last = kNone;
  for (const Pointer* pointer : path) {
    std::string label = names.OfPointer(*pointer);
    if (label.empty()) continue;
    last = pointer->to;
    if (steps.size() <= kMostSteps)
      steps.push_back(steps.size() < kMostSteps ? std::move(label) : "...");
  }
  if (last != kNone) steps.push_back(names.OfNode(last));
  for (const std::string& step : steps) tail += step + '\0';
  return steps.size();
}

}  // namespace

void RecordGarbage(const PointerGraph& graph, Names& names, tracker::Tracker& tracker,
                   recording::NativeScanRecord scan) {
  const Garbage garbage(graph);
  Groups groups;
  AddLargeBlocks(graph, garbage, tracker.blocks(), groups);
  for (const bool cycles : {false, true})
    AddSmallBlocks(graph, garbage, tracker.samples(), cycles, groups);
  std::vector<Group*> largest;
  for (auto& [key, group] : groups) {
    group.record.scan = scan.id;
    group.record.stack = std::get<tracker::StackId>(key);
    group.record.memory = std::get<Memory>(key);
    largest.push_back(&group);
  }
  std::ranges::stable_sort(largest, std::greater(), [](const Group* g) { return g->record.bytes; });
  largest.resize(std::min(largest.size(), kMostGroups));

  recording::Writer& writer = tracker.writer();
  writer.Append(scan);
  for (Group* group : largest) {
    const Garbage::Origin& origin = garbage.OriginOf(group->shown);
    NativeGarbageRecord& record = group->record;
    std::string tail;
    if (origin.is_cycle) {
      record.loop_steps = AddSteps(names, garbage.LoopThrough(origin.node), tail);
    }
    if (origin.node != group->shown)
      record.path_steps = AddSteps(names, garbage.PathBetween(origin.node, group->shown), tail);
    writer.Append(record, tail + group->ids);
  }
}

}  // namespace whoholds::hooks::native
