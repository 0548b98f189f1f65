#include "hooks/native/pointer_graph.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>

#include "hooks/torch/rtti.h"
#include "platform/memory.h"
#include "platform/regions.h"
#include "recording/known_libraries.h"
#include "tracker/blocks/small_blocks.h"

namespace whoholds::hooks::native {
namespace {

using recording::Allocator;
using recording::Memory;

constexpr uint64_t kBatch = 256 * kKiB;
constexpr size_t kNodesBetweenChecks = 4096;
constexpr uint64_t kLargestArea = 256 * kGiB;
constexpr uint64_t kGrain = kMiB;
constexpr uint64_t kGrains = uint64_t{1} << 20;
// Some programs keep a tag in a pointer's top bits. In bulk data that would match far too much.
constexpr uint64_t kWithoutTag = (uint64_t{1} << 48) - 1;
constexpr uint64_t kWhole = ~uint64_t{0};
constexpr uint64_t kDataInStorage = 16;

bool IsOfDriver(const tracker::Block& block) {
  return block.memory == Memory::kDevice || block.memory == Memory::kPinned;
}

// A mapping's words are roots, and a tensor's are numbers.
bool MayHoldPointers(const tracker::Block& block) {
  return block.memory == Memory::kPrivate && !block.IsMapping() &&
         block.allocator != Allocator::kTorch && block.allocator != Allocator::kDriver;
}

void ReadCounts(Node& node, std::span<const uint64_t> words) {
  if (node.type->counts == Type::kInts && words.size() >= 2) {
    node.owners = words[1] & INT32_MAX;
    node.references = node.owners + SaturatingSub((words[1] >> 32) & INT32_MAX, 1);
  } else if (node.type->counts == Type::kLongs && words.size() >= 3) {
    node.owners = words[1] + 1;
    node.references = node.owners + words[2];
  }
}

}  // namespace

PointerGraph::PointerGraph(const tracker::BlockTable& blocks,
                           std::span<const platform::ThreadState> threads, bool has_all_threads,
                           tracker::Task& task)
    : task_(task), buffer_(kBatch / 8) {
  ListNodes(blocks);
  if (!MayGoOn()) return;
  areas_ = ListAreas(blocks, threads, has_all_threads, [&](Range range) {
    const auto first = std::ranges::lower_bound(begins_, range.begin) - begins_.begin();
    const auto small = std::find_if(nodes_.begin() + first, nodes_.end(), [&](const Node& node) {
      return node.block == nullptr || node.range.begin >= range.end;
    });
    return small != nodes_.end() && small->range.begin < range.end;
  });
  has_gaps_ = areas_.empty() || tracker::small_blocks::AreIncomplete();
  ScanNodes();
  for (uint32_t area = 0; area < areas_.size(); ++area) ScanArea(area);
  for (const platform::ThreadState& thread : threads) {
    areas_.push_back({.kind = Area::kStack, .thread = &thread});
    ScanWords({.from = static_cast<uint32_t>(areas_.size() - 1), .is_root = true}, thread.registers,
              kWithoutTag);
  }
  if (!MayGoOn()) return;
  IndexPointers();
  FindManagers();
  IgnoreDriversPointers();
  IgnoreLeftoversOnStacks();
  for (int kind = Area::kUserGlobals; kind <= Area::kHeap; ++kind)
    Reach([&](const Area& area) { return area.kind == kind; });
}

bool PointerGraph::MayGoOn() {
  const size_t nodes = nodes_.size() - std::exchange(counted_nodes_, nodes_.size());
  const size_t pointers = pointers_.size() - std::exchange(counted_pointers_, pointers_.size());
  task_.Count({.objects = nodes, .items = nodes + pointers});
  // Following the pointers, and sorting out the garbage, are still to come.
  if (task_.ShareUsed({.items = nodes_.size() + pointers_.size()}) >= 1) task_.CutShort();
  return !task_.was_cut_short();
}

void PointerGraph::ListNodes(const tracker::BlockTable& blocks) {
  std::vector<Node> large;
  for (const auto& [id, block] : blocks.all()) {
    if (block->moving || block->size == 0 || (block->pool && !MayHoldPointers(*block))) continue;
    large.push_back({block->AddressesOf(block->Whole()), block.get()});
  }
  std::ranges::stable_sort(large, {}, [](const Node& node) { return node.range.begin; });
  // Where blocks nest, a mapping gives way to what lies in it, and a heap block does not.
  const auto add = [&](const Node& node) {
    const bool nests = !nodes_.empty() && nodes_.back().range.Overlaps(node.range);
    if (nests && (nodes_.back().block == nullptr || !nodes_.back().block->IsMapping())) return;
    if (nests) nodes_.pop_back();
    nodes_.push_back(node);
  };
  auto next = large.begin();
  tracker::small_blocks::ForEach([&](Range range) {
    if (nodes_.size() >= counted_nodes_ + kNodesBetweenChecks) MayGoOn();
    if (task_.was_cut_short()) return;
    for (; next != large.end() && next->range.begin <= range.begin; ++next) add(*next);
    add({range});
  });
  std::for_each(next, large.end(), add);

  may_have_node_.resize(kGrains);
  begins_.reserve(nodes_.size());
  for (Node& node : nodes_) {
    node.type = &types_.Of(0);
    begins_.push_back(node.range.begin);
    const uint64_t first = node.range.begin / kGrain;
    for (uint64_t i = first; i <= (node.range.end - 1) / kGrain && i < first + kGrains; ++i)
      may_have_node_[i % kGrains] = true;
  }
}

uint32_t PointerGraph::NodeAt(uint64_t address) const {
  if (nodes_.empty() || address < begins_.front() || address >= nodes_.back().range.end ||
      !may_have_node_[address / kGrain % kGrains]) {
    return kNone;
  }
  const auto index = std::ranges::upper_bound(begins_, address) - begins_.begin() - 1;
  return address < nodes_[index].range.end ? index : kNone;
}

void PointerGraph::ReadWritten(Range range,
                               absl::FunctionRef<void(uint64_t, std::span<const uint64_t>)> visit) {
  platform::ForEachWrittenRun({RoundUp(range.begin, 8), RoundDown(range.end, 8)}, [&](Range run) {
    for (uint64_t at = run.begin; at < run.end && MayGoOn(); at += kBatch) {
      const Range piece = run.Clip(Range::Of(at, kBatch));
      task_.Count({.bytes = piece.size()});
      if (platform::ReadMemory(piece, buffer_.data())) {
        visit(at, std::span(buffer_).first(piece.size() / 8));
        continue;
      }
      // Some of its pages are protected.
      for (uint64_t page = RoundDown(at, kSmallestPage); page < piece.end; page += kSmallestPage) {
        const Range part = piece.Clip(Range::Of(page, kSmallestPage));
        if (platform::ReadMemory(part, buffer_.data()))
          visit(part.begin, std::span(buffer_).first(part.size() / 8));
      }
    }
  });
}

void PointerGraph::ScanWords(Pointer source, std::span<const uint64_t> words, uint64_t mask) {
  const bool may_be_mallocs = source.is_root && areas_[source.from].kind >= Area::kLibraryGlobals;
  for (size_t i = 0; i < words.size(); ++i) {
    const uint64_t address = words[i] & mask;
    const uint32_t to = NodeAt(address);
    if (to == kNone) continue;
    Node& target = nodes_[to];
    const bool to_start = address == target.range.begin;
    // malloc knows a free chunk by its header, which overlaps the last word of the block before.
    if (may_be_mallocs && !to_start && address % 16 == 0 && address + 8 >= target.range.end)
      continue;
    if (!source.is_root && to_start && i + 2 < words.size() && address <= words[i + 1] &&
        words[i + 1] <= words[i + 2] && RoundUp(words[i + 2], 8) == RoundUp(target.range.end, 8)) {
      target.used = std::max(target.used, words[i + 1] - address + 1);
    }
    pointers_.push_back({.slot = source.slot != 0 ? source.slot + (8 * i) : 0,
                         .from = source.from,
                         .to = to,
                         .is_root = source.is_root,
                         .to_start = to_start});
  }
}

void PointerGraph::ScanNode(uint32_t index, uint64_t address, std::span<const uint64_t> words) {
  Node& node = nodes_[index];
  if (address == node.range.begin && !words.empty()) {
    node.type = &types_.Of(words[0]);
    ReadCounts(node, words);
  }
  ScanWords({.slot = address, .from = index}, words, node.block == nullptr ? kWithoutTag : kWhole);
}

// Small neighbours are read together. A gap of less than a page is sure to be mapped.
void PointerGraph::ScanNodes() {
  for (uint32_t index = 0; index < nodes_.size() && MayGoOn();) {
    Range batch = nodes_[index].range;
    uint32_t end = index;
    for (; end < nodes_.size() && nodes_[end].block == nullptr &&
           nodes_[end].range.begin < batch.end + kSmallestPage &&
           nodes_[end].range.end <= batch.begin + kBatch;
         ++end) {
      batch.end = nodes_[end].range.end;
    }
    const bool is_read = end > index && platform::ReadMemory(batch, buffer_.data());
    for (end = std::max(end, index + 1); index < end; ++index) {
      first_from_.push_back(pointers_.size());
      const Node& node = nodes_[index];
      if (is_read) {
        ScanNode(index, node.range.begin,
                 std::span(buffer_).subspan((node.range.begin - batch.begin) / 8,
                                            node.range.size() / 8));
      } else if (node.block == nullptr || MayHoldPointers(*node.block)) {
        ReadWritten(node.range, [&](uint64_t at, auto words) { ScanNode(index, at, words); });
      }
    }
  }
  first_from_.push_back(pointers_.size());
}

void PointerGraph::ScanArea(uint32_t index) {
  if (task_.was_cut_short()) return;
  const Area& area = areas_[index];
  if (area.range.size() > kLargestArea) {
    has_gaps_ = true;
    return;
  }
  ReadWritten(area.range, [&](uint64_t at, std::span<const uint64_t> words) {
    const auto scan = [&](Range run) {
      ScanWords({.slot = run.begin, .from = index, .is_root = true},
                words.subspan((run.begin - at) / 8, run.size() / 8),
                area.kind < Area::kOther ? kWithoutTag : kWhole);
    };
    const Range all = Range::Of(at, words.size_bytes());
    if (area.kind == Area::kHeap) return tracker::small_blocks::ForEachUncoveredRun(all, scan);
    scan(all);
  });
}

void PointerGraph::IndexPointers() {
  first_into_.assign(nodes_.size() + 2, 0);
  for (const Pointer& pointer : pointers_) ++first_into_[pointer.to + 2];
  std::partial_sum(first_into_.begin(), first_into_.end(), first_into_.begin());
  into_.resize(pointers_.size());
  for (const Pointer& pointer : pointers_) into_[first_into_[pointer.to + 1]++] = &pointer;
  ways_.assign(nodes_.size(), nullptr);
}

bool PointerGraph::IsCounted(const Pointer& pointer) const {
  if (pointer.is_root || !pointer.to_start) return false;
  // A vector's spare room still holds the elements that were taken out.
  const Node& from = nodes_[pointer.from];
  return from.used == 0 || pointer.slot < from.range.begin + from.used - 1;
}

void PointerGraph::FindManagers() {
  for (const Pointer& pointer : std::span(pointers_).first(first_from_.back())) {
    const Node& from = nodes_[pointer.from];
    Node& to = nodes_[pointer.to];
    const uint64_t offset = pointer.slot - from.range.begin;
    if (!pointer.to_start || from.owners == 0) continue;
    if (from.type->is_control_block && !from.type->is_in_place && offset == from.type->HeaderSize())
      to.manager = pointer.from;
    if (!from.type->is_storage || offset != kDataInStorage || to.block == nullptr) continue;
    // The deleter's context follows the address. It is another where the memory is borrowed.
    const auto [data, first, second] = torch::Words<3>(pointer.slot);
    if (first == data || second == data || IsOfDriver(*to.block) ||
        to.block->allocator == Allocator::kDeclared) {
      to.manager = pointer.from;
    }
  }
  // Whatever else points at a tensor's data, its allocator included, does not keep it alive.
  for (Pointer& pointer : pointers_) {
    const uint32_t manager = nodes_[pointer.to].manager;
    pointer.ignored = manager != kNone && nodes_[manager].type->is_storage &&
                      (pointer.is_root || !nodes_[pointer.from].type->is_storage);
  }
}

// The driver knows the address of every block that it has handed out.
void PointerGraph::IgnoreDriversPointers() {
  const auto is_drivers = [](const Area& area) {
    const auto module = platform::ModuleAt(area.range.begin);
    return module && known::LibraryIs(module->name, known::kDriver | known::kTorchPool);
  };
  Reach(is_drivers);
  for (Pointer& pointer : pointers_) {
    const Node& to = nodes_[pointer.to];
    if (to.block == nullptr || !IsOfDriver(*to.block) || to.manager != kNone) continue;
    pointer.ignored = pointer.is_root
                          ? areas_[pointer.from].kind >= Area::kOther || is_drivers(AreaOf(pointer))
                          : ways_[pointer.from] != nullptr;
  }
  std::ranges::fill(ways_, nullptr);
}

// A frame keeps the bits of variables that are long gone. But where the heap's own pointers account
// for an object's whole reference count, none on a stack can be an owner.
void PointerGraph::IgnoreLeftoversOnStacks() {
  for (Pointer& root : Roots()) {
    if (AreaOf(root).kind != Area::kStack) continue;
    const uint32_t manager = nodes_[root.to].manager;
    const uint32_t counted = manager != kNone ? manager : root.to;
    // The program's own counted objects have raw pointers to their start too, from their parts.
    const Type* type = nodes_[counted].type;
    if (type == nullptr || !(type->is_control_block || type->is_tensor || type->is_storage))
      continue;
    const auto in_heap =
        std::ranges::count_if(Into(counted), [&](const Pointer* each) { return IsCounted(*each); });
    root.ignored |= nodes_[counted].owners > 0 && in_heap >= nodes_[counted].references;
  }
}

void PointerGraph::Reach(absl::FunctionRef<bool(const Area&)> starts) {
  std::vector<bool> is_start(areas_.size());
  std::transform(areas_.begin(), areas_.end(), is_start.begin(), starts);
  std::vector<uint32_t> queue;
  const auto follow = [&](const Pointer& pointer) {
    if (pointer.ignored || ways_[pointer.to] != nullptr) return;
    ways_[pointer.to] = &pointer;
    queue.push_back(pointer.to);
  };
  for (const Pointer& root : Roots()) {
    if (is_start[root.from]) follow(root);
  }
  for (size_t i = 0; i < queue.size(); ++i) std::ranges::for_each(From(queue[i]), follow);
}

}  // namespace whoholds::hooks::native
