#include "tracker/holder_log.h"

#include "platform/exclusive.h"
#include "tracker/byte_check.h"

namespace whoholds::tracker {
namespace {

using recording::BytesOf;
using recording::HeldBlock;
using recording::Moment;

// Enough collections for young garbage to meet one of the oldest generation.
constexpr uint64_t kYouth = 300;

// Private mappings are native libraries' workspaces: mostly untouched, and held by no object.
uint64_t ScheduledSize(const Block& block) {
  return block.IsMapping() && block.memory == Memory::kPrivate ? 0 : block.size;
}

recording::BytesByMemory ResidentBytes(const Block& block) {
  // The file table keeps a file mapping's figures, and a full block stays full.
  recording::BytesByMemory bytes = block.resident;
  uint64_t& own = bytes[static_cast<int>(block.memory)];
  if (block.memory >= Memory::kPinned) own = block.size;
  if (block.file != nullptr || own >= block.size) return bytes;
  own = block.IsMapping() ? 0 : ResidencyOf(block, block.Whole()).Bytes();
  for (const Range piece : block.pieces)
    own += piece.size() <= 64 * kGiB ? ResidencyOf(block, piece).Bytes() : 0;
  return bytes;
}

}  // namespace

const Block* HolderLog::HeldBlockAt(uint64_t address) const {
  const Block* block = blocks_.Locate(address).block;
  return block != nullptr && !block->pool && states_.contains(block->id) ? block : nullptr;
}

uint64_t HolderLog::BytesIn(const HolderGraph& graph) const {
  uint64_t bytes = 0;
  for (const auto& [id, node] : graph.blocks()) bytes += states_.find(id)->second.size;
  return bytes;
}

void HolderLog::RequestSnapshot(uint64_t occurrence) {
  is_requested_ |= std::has_single_bit(occurrence) && !context_.options.snapshot_budget.IsOff();
}

std::optional<Moment> HolderLog::Due() {
  return is_requested_ ? Moment::kGrowth : schedule_->Due();
}

bool HolderLog::TakeSnapshot(Moment moment, absl::FunctionRef<HolderGraph(bool)> walk) {
  is_requested_ = false;
  const Nanoseconds began = platform::Now();
  const Pause pause(context_.clock);
  const bool is_asked = context_.whole_heap_requests > 0;
  HolderGraph graph = is_asked ? HolderGraph() : walk(false);
  const bool whole_heap = is_asked || schedule_->WantsWholeHeap(moment, BytesIn(graph),
                                                                graph.has_unexplained_references());
  if (whole_heap) {
    graph = {};
    graph = walk(true);
  }
  uint32_t id = 0;
  platform::ShareOwnDescriptors([&] {
    files_.ScanAll();
    id = Write(graph,
               {.moment = moment, .whole_heap = whole_heap, .pause = platform::Now() - began});
  });
  context_.NoteOwnMemory();
  schedule_->Taken(moment, platform::Now() - began, whole_heap, BytesIn(graph));
  return id != 0;
}

HeldBlock HolderLog::Describe(const Block& block, uint32_t node) const {
  uint8_t fate = block.IsMapping() ? recording::kMapping : 0;
  if (block.file != nullptr || !block.origins.empty()) fate |= recording::kFromFile;
  return {.id = block.id,
          .size = block.size,
          .resident = ResidentBytes(block),
          .born = block.born,
          .stack = block.stack,
          .node = node,
          .memory = block.memory,
          .fate = fate};
}

uint32_t HolderLog::Write(const HolderGraph& graph, recording::SnapshotRecord record) {
  std::vector<HeldBlock> held;
  for (const auto& [id, node] : graph.blocks()) {
    if (const Block* block = blocks_.Find(id)) held.push_back(Describe(*block, node));
  }
  const std::array parts = {
      BytesOf(held.data(), held.size()), BytesOf(graph.nodes().data(), graph.nodes().size()),
      BytesOf(graph.edges().data(), graph.edges().size()), std::string_view(graph.texts())};
  std::string tail;
  for (const std::string_view part : parts) {
    if (sizeof record + tail.size() + part.size() > recording::kLargestRecord) return 0;
    tail += part;
  }
  record.id = ++last_snapshot_;
  record.time = context_.clock.Now();
  record.objects_visited = graph.objects_visited;
  record.block_count = held.size();
  record.node_count = graph.nodes().size();
  record.edge_count = graph.edges().size();
  auto* entries = reinterpret_cast<HeldBlock*>(context_.writer.Append(record, tail) + 1);
  if (context_.writer.stopped() || record.moment == Moment::kCollection) return record.id;
  for (HeldBlock& entry : std::span(entries, held.size())) {
    State& state = states_[entry.id];
    state.sightings.push_back({&entry, backward_passes_});
    if (state.used_by_backward) entry.fate |= recording::kUsedByBackward;
  }
  return record.id;
}

void HolderLog::OnCollection(const int* collecting, std::optional<HolderGraph> garbage) {
  collection_ = {.collecting = collecting,
                 .thread = platform::ThreadId(),
                 .began = context_.clock.Now(),
                 .serial = collection_.serial + 1,
                 .garbage = std::move(garbage)};
}

bool HolderLog::ExpectsLargeGarbage() const {
  const auto is_recent = [&](uint64_t serial) { return collection_.serial < serial + kYouth; };
  return (last_large_garbage_ && is_recent(*last_large_garbage_)) ||
         (!large_births_.empty() && is_recent(large_births_.rbegin()->second));
}

void HolderLog::OnUsedByBackward(uint64_t address) {
  const Block* block = HeldBlockAt(address);
  if (block == nullptr) return;
  State& state = states_[block->id];
  state.used_by_backward = true;
  for (const Sighting& sighting : state.sightings)
    sighting.entry->fate |= recording::kUsedByBackward;
}

void HolderLog::OnAdded(const Block& block) {
  if (block.pool || block.IsArena()) return;
  schedule_->OnAdded(block.stack, states_[block.id].size = ScheduledSize(block));
  if (block.size >= 4 * context_.options.min_size) large_births_[block.id] = collection_.serial;
}

void HolderLog::OnResized(const Block& block) {
  const auto state = states_.find(block.id);
  if (state == states_.end()) return;
  schedule_->OnRemoved(block.stack, std::exchange(state->second.size, ScheduledSize(block)),
                       block.born);
  schedule_->OnAdded(block.stack, state->second.size);
}

void HolderLog::OnFreeing(const Block& block) {
  if (collection_.collecting == nullptr) return;
  if (*collection_.collecting == 0) {
    collection_ = {.serial = collection_.serial};
    return;
  }
  const auto state = states_.find(block.id);
  if (state == states_.end() || block.pool || block.born > collection_.began ||
      platform::ThreadId() != collection_.thread) {
    return;
  }
  for (const Sighting& sighting : state->second.sightings)
    sighting.entry->fate |= recording::kCollected;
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
  const recording::BytesByMemory resident =
      block.IsMapping() ? ResidentBytes(block) : recording::BytesByMemory{block.size};
  history_.Add(context_, collection_.began, recording::Sum(resident));
  record.bytes += recording::Sum(resident);
  ++record.count;
  if (std::exchange(site.last_collection, collection_.serial) != collection_.serial)
    ++record.collections;
  record.oldest = std::max(record.oldest, collection_.began - block.born);
  const recording::PeakState& peak = context_.writer.header().peak;
  if (block.born <= peak.time) record.peak_serial = peak.serial;
}

void HolderLog::Close(const Block& block, State& state, Nanoseconds now, bool dies) {
  for (const Sighting& sighting : state.sightings) {
    if (dies) sighting.entry->died = now;
    if (sighting.backward_passes != backward_passes_)
      sighting.entry->fate |= recording::kOutlivedBackward;
  }
  if (state.used_by_backward || block.size < context_.options.min_size) return;
  MostAtOnce& overlap = overlaps_[block.stack];
  overlap.Add(block.born, now, block.size, now - block.born);
  uint64_t& most = blocks_.SiteOf(block.stack).most_at_once;
  most = std::max(most, overlap.Best().bytes);
}

void HolderLog::OnRemoved(const Block& block) {
  const auto state = states_.find(block.id);
  if (state == states_.end()) return;
  schedule_->OnRemoved(block.stack, state->second.size, block.born);
  Close(block, state->second, context_.clock.Recent(), true);
  states_.erase(state);
  large_births_.erase(block.id);
}

void HolderLog::OnEnd() {
  const Nanoseconds now = context_.clock.Now();
  for (auto& [id, state] : states_) Close(*blocks_.Find(id), state, now, false);
  overlaps_.clear();  // If exec fails, these blocks will be counted again.
}

void HolderLog::LeaveRecording() {
  schedule_.emplace(context_);
  states_.clear();
  overlaps_.clear();
  collected_.clear();
  history_ = {};
  large_births_.clear();
  collection_ = {.serial = collection_.serial};
}

}  // namespace whoholds::tracker
