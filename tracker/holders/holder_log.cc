#include "tracker/holders/holder_log.h"

#include <bit>

#include "absl/container/flat_hash_set.h"
#include "platform/exclusive.h"
#include "platform/host_thread.h"
#include "recording/format/device_format.h"

namespace whoholds::tracker {
namespace {

using recording::BytesOf;
using recording::HeldBlock;
using recording::Moment;

// Enough collections for young garbage to meet one of the oldest generation.
constexpr uint64_t kYouth = 300;
constexpr size_t kMostLargeBirths = 4096;
constexpr size_t kEdgesOfLargeGraph = 16'384;  // It takes about a MiB.

uint64_t ScheduledSize(const Block& block) { return block.holding.scheduled ? block.size : 0; }

recording::BytesByMemory ResidentBytes(MemoryReader& reader, const Block& block) {
  // The file table keeps a file mapping's figures, and a full block stays full.
  recording::BytesByMemory bytes = block.ResidentByKind();
  uint64_t& own = bytes[static_cast<int>(block.memory)];
  if (block.memory >= Memory::kPinned) own = block.size;
  if (block.file != nullptr || own >= block.size) return bytes;
  own = block.IsMapping() ? 0 : reader.ResidencyOf(block, block.Whole()).Bytes();
  for (const Range piece : block.links().pieces)
    own += piece.size() <= 64 * kGiB ? reader.ResidencyOf(block, piece).Bytes() : 0;
  return bytes;
}

}  // namespace

SnapshotSchedule::Walk HolderLog::Summarise(const HolderGraph& graph, const Task& task) const {
  SnapshotSchedule::Walk walk{0, graph.has_unexplained_references(), task.work(), graph.cut_short};
  for (const auto& [id, node] : graph.blocks())
    walk.reached_bytes += ScheduledSize(*blocks_.Find(id));
  return walk;
}

void HolderLog::TakeSnapshot(const SnapshotRequest& request, WalkObjects walk) {
  const Task all(context_);
  std::optional<Task> task;
  const auto run = [&](const SnapshotRequest& part) {
    task.emplace(context_, part.job);
    if (request.is_urgent) task->LimitToOnePause(Job::kGrowthSnapshot);
    HolderGraph graph = walk(part.whole_heap, *task);
    graph.cut_short = task->was_cut_short();
    return graph;
  };
  SnapshotRequest last = request;
  HolderGraph graph = run(request);
  SnapshotSchedule::Walk summary = Summarise(graph, *task);
  recording::SnapshotRecord record{
      .moment = request.moment, .whole_heap = request.whole_heap, .at_refusal = request.at_refusal};
  if (const auto whole =
          request.whole_heap ? std::nullopt : schedule_.AfterUsersObjects(request, summary)) {
    last = *whole;
    const uint64_t reached_before = summary.reached_bytes;
    HolderGraph wider = run(last);
    summary = Summarise(wider, *task);
    // A part of the whole heap may say less than the user's objects did.
    if (!wider.cut_short || summary.reached_bytes > reached_before) {
      graph = std::move(wider);
      record.whole_heap = 1;
    }
  }

  platform::ShareOwnDescriptors([&] {
    files_.ScanAll();
    record.pause = all.elapsed();
    if (Write(graph, record) != 0) return;
    context_.Note("holders", false,
                  "too many objects lead to large blocks for a snapshot to be kept");
    HolderGraph nothing;
    nothing.objects_visited = graph.objects_visited;
    nothing.cut_short = true;
    Write(nothing, record);
  });
  context_.NoteOwnMemory();
  schedule_.Taken(last, summary);
}

HeldBlock HolderLog::Describe(const Block& block, uint32_t node) const {
  uint8_t fate = block.IsMapping() ? recording::kMapping : 0;
  if (block.file != nullptr || !block.links().origins.empty()) fate |= recording::kFromFile;
  if (block.holding.is_from_before_watch) fate |= recording::kFromBeforeWatch;
  return {.id = block.id,
          .size = block.size,
          .resident = ResidentBytes(context_.reader, block),
          .born = block.born,
          .stack = block.stack,
          .node = node,
          .memory = block.memory,
          .fate = fate,
          .gpu = recording::GpuNumberOf(block.IsOnDevice() ? block.device : recording::kHost)};
}

uint32_t HolderLog::Write(const HolderGraph& graph, recording::SnapshotRecord record) {
  std::vector<HeldBlock> held;
  for (const auto& [id, node] : graph.blocks()) {
    if (const Block* block = blocks_.Find(id)) held.push_back(Describe(*block, node));
  }
  const std::array parts = {
      BytesOf(held.data(), held.size()), BytesOf(graph.nodes().data(), graph.nodes().size()),
      BytesOf(graph.edges().data(), graph.edges().size()), std::string_view(graph.texts())};
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  if (sizeof record + size > recording::kLargestRecord) return 0;
  std::string tail;
  tail.reserve(size);
  for (const std::string_view part : parts) tail += part;
  record.id = ++last_snapshot_;
  record.time = context_.clock.Now();
  record.objects_visited = graph.objects_visited;
  record.cut_short = graph.cut_short ? 1 : 0;
  record.block_count = held.size();
  record.node_count = graph.nodes().size();
  record.edge_count = graph.edges().size();
  auto* entries = reinterpret_cast<HeldBlock*>(context_.writer.Append(record, tail) + 1);
  if (context_.writer.stopped() || record.moment == Moment::kCollection) return record.id;
  for (HeldBlock& entry : std::span(entries, held.size()))
    AddSighting(*blocks_.Find(entry.id), entry);
  for (DeadVariable dead : graph.dead_variables) {
    dead.record.snapshot = record.id;
    context_.writer.Append(dead.record, dead.function + '\0' + dead.file);
  }
  return record.id;
}

void HolderLog::AddSighting(const Block& block, HeldBlock& entry) {
  if (free_sighting_ == 0) {
    free_sighting_ = sightings_.size();
    sightings_.emplace_back();
  }
  const uint32_t slot = std::exchange(free_sighting_, sightings_[free_sighting_].earlier);
  sightings_[slot] = {&entry, backward_passes_, std::exchange(block.holding.last_sighting, slot)};
  if (block.holding.used_by_backward) entry.fate |= recording::kUsedByBackward;
}

void HolderLog::ForEachSighting(const Block& block,
                                absl::FunctionRef<void(const Sighting&)> visit) const {
  for (uint32_t at = block.holding.last_sighting; at != 0; at = sightings_[at].earlier)
    visit(sightings_[at]);
}

void HolderLog::OnCollection(const int* collecting, std::optional<HolderGraph> garbage) {
  collection_ = {.collecting = collecting,
                 .thread = platform::HostThreadId(context_.writer.header().pid),
                 .began = context_.clock.Now(),
                 .serial = collection_.serial + 1,
                 .garbage = std::move(garbage)};
  if (collection_.garbage && collection_.garbage->edges().size() >= kEdgesOfLargeGraph)
    WriteGarbageAtOnce();
}

// A large graph cannot wait to see whether a block is freed: it would count in the program's peak.
// So it is written on the chance, and ever more rarely for the same stacks.
void HolderLog::WriteGarbageAtOnce() {
  context_.scratch.Begin();
  HolderGraph& garbage = *collection_.garbage;
  absl::flat_hash_set<StackId> stacks = {StackId{}};  // That one stands for opaque objects' blocks.
  for (const auto& [id, node] : garbage.blocks()) stacks.insert(blocks_.Find(id)->stack);
  bool is_due = false;
  for (const StackId stack : stacks)
    is_due |= std::has_single_bit(++times_in_large_garbage_[stack]);
  if (is_due) collection_.snapshot = Write(garbage, {.moment = Moment::kCollection});
  garbage.KeepOnlyBlocks();
  if (collection_.snapshot == 0) collection_.garbage.reset();
}

bool HolderLog::ExpectsLargeGarbage() const {
  const auto is_recent = [&](uint64_t serial) { return collection_.serial < serial + kYouth; };
  return (last_large_garbage_ && is_recent(*last_large_garbage_)) ||
         (!large_births_.empty() && is_recent(large_births_.rbegin()->second));
}

void HolderLog::OnUsedByBackward(const Block& block) {
  ForEachSighting(block,
                  [](const Sighting& each) { each.entry->fate |= recording::kUsedByBackward; });
}

void HolderLog::OnAdded(const Block& block) {
  if (block.pool || block.IsArena()) return;
  // Private mappings are native libraries' workspaces: mostly untouched, and held by no object.
  block.holding = {.followed = true,
                   .scheduled = !block.IsMapping() || block.memory != Memory::kPrivate,
                   .is_from_before_watch = context_.is_adopting};
  schedule_.OnAdded(block.stack, ScheduledSize(block));
  if (block.size < 4 * context_.options.min_size) return;
  large_births_.emplace_hint(large_births_.end(), block.id, collection_.serial);
  // Only the youngest that is still alive matters.
  if (large_births_.size() > kMostLargeBirths) large_births_.erase(large_births_.begin());
}

void HolderLog::OnResized(const Block& block, uint64_t old_size) {
  if (!Follows(block) || !block.holding.scheduled) return;
  schedule_.OnRemoved(block.stack, old_size, block.born);
  schedule_.OnAdded(block.stack, block.size);
}

bool HolderLog::IsFreedByCollector(const Block& block) {
  if (collection_.collecting != nullptr && *collection_.collecting == 0)
    collection_ = {.serial = collection_.serial};
  return collection_.collecting != nullptr && Follows(block) && !block.pool &&
         block.born <= collection_.began &&
         platform::HostThreadId(context_.writer.header().pid) == collection_.thread;
}

void HolderLog::BeforeFree(const Block& block) {
  // The collections of a teardown free everything, so there the stack's past has to tell.
  block.holding.is_collected = context_.writer.header().teardown.IsSet()
                                   ? collected_.contains(block.stack)
                                   : IsFreedByCollector(block);
}

void HolderLog::OnFreeing(const Block& block) {
  if (!IsFreedByCollector(block)) return;
  ForEachSighting(block, [](const Sighting& each) { each.entry->fate |= recording::kCollected; });
  last_large_garbage_ = collection_.serial;
  CollectedSite& site = collected_[block.stack];
  if (site.record == nullptr) {
    site.record = context_.writer.Append(
        recording::CollectedRecord{.stack = block.stack, .memory = block.memory});
  }
  recording::CollectedRecord& record = *site.record;
  // One graph stands for all the repeats.
  const bool has_path = collection_.garbage && collection_.garbage->blocks().contains(block.id);
  if (collection_.garbage && (record.snapshot == 0 || (has_path && !site.has_path))) {
    if (collection_.snapshot == 0)
      collection_.snapshot = Write(*collection_.garbage, {.moment = Moment::kCollection});
    record.snapshot = collection_.snapshot;
    record.block = block.id;
    site.has_path = has_path;
  }
  const recording::BytesByMemory resident = block.IsMapping()
                                                ? ResidentBytes(context_.reader, block)
                                                : recording::BytesByMemory{block.size};
  history_.Add(context_, collection_.began, recording::Sum(resident));
  record.bytes += recording::Sum(resident);
  ++record.count;
  if (std::exchange(site.last_collection, collection_.serial) != collection_.serial)
    ++record.collections;
  record.oldest = std::max(record.oldest, collection_.began.Since(block.born));
  const recording::PeakState& peak = context_.writer.header().peak;
  site.overlap.Add(block.born, collection_.began, recording::Sum(resident), 0);
  record.most_at_once = site.overlap.Best().bytes;
  if (block.born > peak.time) return;
  if (std::exchange(record.peak_serial, peak.serial) != peak.serial) record.at_peak = 0;
  record.at_peak += recording::Sum(resident);
}

void HolderLog::Close(const Block& block, ProgramTime now, bool dies) {
  ForEachSighting(block, [&](const Sighting& sighting) {
    if (dies) sighting.entry->died = now;
    if (sighting.backward_passes != backward_passes_)
      sighting.entry->fate |= recording::kOutlivedBackward;
  });
  if (block.holding.used_by_backward || block.size < context_.options.min_size) return;
  MostAtOnce& overlap = overlaps_[block.stack];
  overlap.Add(block.born, now, block.size, now.Since(block.born));
  uint64_t& most = blocks_.SiteOf(block.stack).most_at_once;
  most = std::max(most, overlap.Best().bytes);
}

void HolderLog::OnRemoved(const Block& block) {
  if (!Follows(block)) return;
  schedule_.OnRemoved(block.stack, ScheduledSize(block), block.born);
  Close(block, context_.clock.Recent(), true);
  for (uint32_t at = block.holding.last_sighting; at != 0;)
    at = std::exchange(sightings_[at].earlier, std::exchange(free_sighting_, at));
  if (!large_births_.empty() && block.id <= large_births_.rbegin()->first)
    large_births_.erase(block.id);
}

void HolderLog::OnEnd() {
  const ProgramTime now = context_.clock.Now();
  for (const auto& [id, block] : blocks_.all()) {
    if (Follows(*block)) Close(*block, now, false);
  }
  overlaps_.clear();  // If exec fails, these blocks will be counted again.
}

}  // namespace whoholds::tracker
