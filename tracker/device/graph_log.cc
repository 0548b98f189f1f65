#include "tracker/device/graph_log.h"

#include <algorithm>

namespace whoholds::tracker {
namespace {

using recording::OvertakenRecord;

uint64_t Mix(uint64_t value) {
  value = (value ^ (value >> 32)) * 0x9e3779b97f4a7c15U;
  return value ^ (value >> 29);
}

}  // namespace

StackId GraphLog::Segment::LargestTensor() const {
  std::pair<uint64_t, StackId> largest;
  for (const auto& [id, tensor] : tensors) largest = std::max(largest, tensor);
  return largest.second;
}

GraphLog::Site& GraphLog::SiteOf(StackId stack, int device) {
  Site& site = sites_[stack];
  if (site.record == nullptr) {
    site.record =
        context_.writer.Append(recording::GraphSiteRecord{.stack = stack, .device = device});
  }
  return site;
}

GraphLog::Capture* GraphLog::CaptureOn(uint64_t stream) const {
  for (const auto& capture : open_) {
    if (capture->streams.contains(stream)) return capture.get();
  }
  return nullptr;
}

// Torch does not say for which stream it allocates, and a backward pass runs on another thread.
GraphLog::Capture* GraphLog::CaptureFor(int device) const {
  Capture* best = nullptr;
  for (const auto& capture : open_) {
    if (capture->site->record->device != device) continue;
    if (best == nullptr || capture->thread == platform::ThreadId()) best = capture.get();
  }
  return best;
}

GraphLog::Executable* GraphLog::Find(uint64_t executable) {
  const auto found = executables_.find(executable);
  return found != executables_.end() ? &found->second : nullptr;
}

bool GraphLog::OnCaptureBegins(uint64_t stream, int device, StackId stack) {
  if (IsCapturing(stream)) return false;
  open_.push_back(std::make_shared<Capture>(Capture{
      .site = &SiteOf(stack, device), .thread = platform::ThreadId(), .streams = {stream}}));
  return true;
}

void GraphLog::OnEventRecorded(uint64_t event, uint64_t stream) {
  for (const auto& capture : open_) capture->events.erase(event);
  if (Capture* capture = CaptureOn(stream)) capture->events.insert(event);
}

void GraphLog::OnEventAwaited(uint64_t event, uint64_t stream) {
  for (const auto& capture : open_) {
    if (capture->events.contains(event)) capture->streams.insert(stream);
  }
}

void GraphLog::OnCaptureEnded(uint64_t stream, uint64_t graph) {
  const auto open = std::ranges::find(open_, CaptureOn(stream), &std::shared_ptr<Capture>::get);
  if (open == open_.end()) return;
  std::shared_ptr<Capture> capture = std::move(*open);
  open_.erase(open);
  capture->streams = capture->events = {};
  if (graph == 0) return Leave(*capture);
  OnTemplateDestroyed(graph);
  templates_[graph] = std::move(capture);
}

void GraphLog::OnCloned(uint64_t clone, uint64_t graph) {
  const auto found = templates_.find(graph);
  if (found == templates_.end()) return;
  std::shared_ptr<Capture> capture = found->second;
  ++capture->users;
  templates_[clone] = std::move(capture);
}

void GraphLog::OnTemplateDestroyed(uint64_t graph) {
  if (const auto entry = templates_.extract(graph)) Leave(*entry.mapped());
}

void GraphLog::Join(Capture& capture, uint64_t key, Segment& segment) {
  if (!capture.segments.insert(key).second) return;
  ++segment.captures;
  segment.pinned_for = nullptr;
}

void GraphLog::AskWhoHolds(uint64_t bytes) {
  if (bytes >= context_.options.min_finding / 4) snapshots_.Demand(++suspicions_);
}

void GraphLog::Leave(Capture& capture) {
  if (--capture.users > 0) return;
  capture.site->pool_bytes -= capture.pool_bytes;
  const ProgramTime now = context_.clock.Now();
  std::vector<Segment*> pool;
  bool is_shared = false;
  for (const uint64_t key : capture.segments) {
    const auto found = segments_.find(key);
    if (found == segments_.end()) continue;
    is_shared |= --found->second.captures > 0;
    pool.push_back(&found->second);
  }
  if (is_shared) return;
  // Torch does not say which pool is whose, and a graph may share one without touching these parts.
  const bool others_live =
      std::ranges::any_of(segments_, [](const auto& each) { return each.second.captures > 0; });
  uint64_t pinned = 0;
  for (Segment* segment : pool) {
    if (segment->tensors.empty()) continue;
    segment->pinned_for = capture.site;
    segment->pinned_since = now;
    segment->may_be_shared = others_live;
    pinned += segment->range.size() - segment->in_tensors;
  }
  AskWhoHolds(pinned);
}

void GraphLog::Unpin(Segment& segment) {
  Site* site = std::exchange(segment.pinned_for, nullptr);
  const ProgramTime now = context_.clock.Now();
  if (site == nullptr || now < segment.pinned_since + kLasting || segment.tensors.empty()) return;
  site->pinned.Add(segment.pinned_since, now,
                   SaturatingSub(segment.range.size(), segment.in_tensors),
                   now.Since(segment.pinned_since));
  if (site->pinned.Best().bytes <= site->record->pinned.bytes) return;
  site->record->pinned = site->pinned.Best();
  site->record->pool_may_be_shared = segment.may_be_shared;
  site->record->pinning_output = segment.LargestTensor();
}

bool GraphLog::OnSegment(Range addresses, int device, bool on_torchs_thread) {
  Capture* capture = CaptureFor(device);
  if (capture == nullptr || (capture->thread != platform::ThreadId() && !on_torchs_thread))
    return false;
  Join(*capture, addresses.end, segments_[addresses.end] = {.range = addresses});
  capture->pool_bytes += addresses.size();
  Site& site = *capture->site;
  site.pool_bytes += addresses.size();
  site.record->pool_bytes = std::max(site.record->pool_bytes, site.pool_bytes);
  return true;
}

void GraphLog::OnSegmentGone(Range addresses) { segments_.erase(addresses.end); }

void GraphLog::OnTensor(Block& block) {
  if (open_.empty() && segments_.empty()) return;
  Capture* capture = CaptureFor(block.device);
  block.in_graph_pool = capture != nullptr;
  const Range addresses = block.AddressesOf(block.Whole());
  for (auto it = segments_.upper_bound(addresses.begin);
       it != segments_.end() && it->second.range.begin < addresses.end; ++it) {
    Segment& segment = it->second;
    block.in_graph_pool = true;
    segment.in_tensors += segment.range.Clip(addresses).size();
    segment.tensors[block.id] = {block.size, block.stack};
    if (capture != nullptr) Join(*capture, it->first, segment);
  }
}

void GraphLog::OnBlockRemoved(const Block& block, StackSource stack) {
  const Range addresses = block.AddressesOf(block.Whole());
  for (auto it = block.in_graph_pool ? segments_.upper_bound(addresses.begin) : segments_.end();
       it != segments_.end() && it->second.range.begin < addresses.end; ++it) {
    Segment& segment = it->second;
    if (!segment.tensors.contains(block.id)) continue;
    if (segment.tensors.size() == 1) Unpin(segment);
    segment.tensors.erase(block.id);
    segment.in_tensors -= segment.range.Clip(addresses).size();
  }
  if (!block.used_by_graph) return;
  const auto referrers = referrers_.extract(block.id);
  if (!referrers) return;
  const StackId freed_by = stack();
  absl::flat_hash_set<Site*> sites;
  for (const uint64_t executable : referrers.mapped()) {
    Executable& graph = executables_[executable];
    graph.losses.push_back(
        {addresses, block.stack, freed_by, graph.references.extract(block.id).mapped()});
    if (sites.insert(graph.site).second) graph.site->static_bytes -= block.size;
  }
}

void GraphLog::OnMappedAgain(Block& block) {
  const Range addresses = block.AddressesOf(block.Whole());
  for (auto& [executable, graph] : executables_) {
    const auto loss = std::ranges::find_if(
        graph.losses, [&](const Loss& each) { return each.range.Overlaps(addresses); });
    if (loss == graph.losses.end()) continue;
    Refer(executable, graph, block, loss->certain);
    std::erase_if(graph.losses, [&](const Loss& each) { return each.range.Overlaps(addresses); });
  }
}

void GraphLog::OnInstantiated(uint64_t executable, uint64_t graph, int device, StackSource stack) {
  OnDestroyed(executable);
  const auto source = templates_.find(graph);
  Executable& made = executables_[executable];
  if (source != templates_.end()) ++(made.capture = source->second)->users;
  made.site = made.capture ? made.capture->site : &SiteOf(stack(), device);
  made.made = context_.clock.Now();
  made.site->live[made.made] = executable;
  recording::GraphSiteRecord& record = *made.site->record;
  if (record.captures++ == 0) record.first_capture = made.made;
  record.last_capture = made.made;
  record.live = made.site->live.size();
  record.most_live = std::max(record.most_live, record.live);
}

void GraphLog::OnUpdated(uint64_t executable, uint64_t graph) {
  Executable* updated = Find(executable);
  if (updated == nullptr) return;
  Forget(executable, *updated);
  updated->effects = {};
  const auto source = templates_.find(graph);
  if (source == templates_.end()) return;
  ++source->second->users;
  if (const auto old = std::exchange(updated->capture, source->second)) Leave(*old);
}

void GraphLog::OnNode(uint64_t executable, uint64_t shape) {
  // A sum, since the driver lists nodes in no set order.
  if (Executable* graph = Find(executable)) graph->signature += Mix(shape);
}

void GraphLog::OnReference(uint64_t executable, uint64_t address, bool certain) {
  Block* block = blocks_.Locate(address).block;
  Executable* graph = block != nullptr ? Find(executable) : nullptr;
  if (graph == nullptr || block->pool ||
      (block->memory != Memory::kDevice && block->memory != Memory::kPinned)) {
    return;
  }
  if (!block->in_graph_pool) Refer(executable, *graph, *block, certain);
}

bool GraphLog::SiteRefersTo(const Site& site, BlockId block) {
  const auto referrers = referrers_.find(block);
  return referrers != referrers_.end() &&
         std::ranges::any_of(referrers->second,
                             [&](uint64_t each) { return executables_[each].site == &site; });
}

void GraphLog::Refer(uint64_t executable, Executable& graph, Block& block, bool certain) {
  const auto [entry, is_new] = graph.references.try_emplace(block.id, certain);
  entry->second |= certain;
  if (!is_new) return;
  if (!SiteRefersTo(*graph.site, block.id)) graph.site->static_bytes += block.size;
  referrers_[block.id].push_back(executable);
  block.used_by_graph = true;
}

GraphEffects* GraphLog::EffectsOf(uint64_t executable) {
  Executable* graph = Find(executable);
  return graph != nullptr ? &graph->effects : nullptr;
}

void GraphLog::OnDescribed(uint64_t executable) {
  Executable* graph = Find(executable);
  if (graph == nullptr) return;
  // Shapes that are close may launch the same kernels on the same grids, but their buffers differ.
  for (const auto& [id, certain] : graph->references) {
    if (certain) graph->signature += Mix(~blocks_.Find(id)->size);
  }
  auto& [copies, allocations, frees] = graph->effects;
  absl::flat_hash_map<uint64_t, int> unmatched;
  for (const uint64_t address : frees) ++unmatched[address];
  std::erase_if(allocations, [&](Range each) { return unmatched[each.begin]-- > 0; });
  std::erase_if(frees, [&](uint64_t each) { return unmatched[each] <= 0; });
  recording::GraphSiteRecord& record = *graph->site->record;
  record.static_bytes = std::max(record.static_bytes, graph->site->static_bytes);
}

void GraphLog::Forget(uint64_t executable, Executable& graph) {
  for (const auto& [id, certain] : std::exchange(graph.references, {})) {
    std::erase(referrers_[id], executable);
    if (!SiteRefersTo(*graph.site, id)) graph.site->static_bytes -= blocks_.Find(id)->size;
    if (referrers_[id].empty()) referrers_.erase(id);
  }
  graph.losses.clear();
  graph.signature = 0;
}

void GraphLog::OnEdited(uint64_t executable) {
  Executable* graph = Find(executable);
  if (graph == nullptr) return;
  Forget(executable, *graph);
  graph->effects.copies.clear();
}

void GraphLog::Recycle(OvertakenRecord* record) {
  if (record == nullptr) return;
  record->since = {};
  free_slots_.push_back(record);
}

void GraphLog::Overtake(Executable& old, const Executable& newer) {
  if (old.overtaken == nullptr) {
    if (free_slots_.empty()) free_slots_.push_back(context_.writer.Append(OvertakenRecord{}));
    old.overtaken = free_slots_.back();
    free_slots_.pop_back();
    OvertakenRecord record{.stack = old.site->record->stack, .launches = old.launches};
    uint64_t largest = 0;
    const auto add = [&](uint64_t bytes, StackId stack) {
      record.bytes += bytes;
      if (bytes > largest) std::tie(largest, record.largest_block) = std::pair(bytes, stack);
    };
    for (const auto& [id, certain] : old.references) {
      const Block& block = *blocks_.Find(id);
      if (referrers_[id].size() == 1) add(block.size, block.stack);
    }
    for (const uint64_t key : old.capture ? old.capture->segments : decltype(Capture::segments){}) {
      const auto found = segments_.find(key);
      if (found == segments_.end() || found->second.captures > 1) continue;
      const Segment& segment = found->second;
      record.bytes += segment.range.size() - segment.in_tensors;
      if (!segment.tensors.empty()) add(segment.in_tensors, segment.LargestTensor());
    }
    record.since = context_.clock.Now();
    *old.overtaken = record;
    AskWhoHolds(record.bytes);
  }
  old.overtaken->same_work |= old.signature != 0 && old.signature == newer.signature;
  old.overtaken->lost_memory |= std::ranges::any_of(old.losses, &Loss::certain);
}

void GraphLog::ReportLosses(const Executable& graph, StackId launched_by) {
  recording::GraphSiteRecord& record = *graph.site->record;
  const Loss& worst = *std::ranges::max_element(graph.losses, {}, [](const Loss& loss) {
    return std::pair(loss.certain, loss.range.size());
  });
  recording::Tally lost{.count = graph.losses.size()};
  for (const Loss& loss : graph.losses) lost.bytes += loss.range.size();
  if (lost.bytes <= record.dangling.bytes) return;
  record.dangling = lost;
  record.dangling_block = worst.block;
  record.freed_by = worst.freed_by;
  record.launched_by = launched_by;
  record.dangling_is_certain = worst.certain;
}

void GraphLog::OnLaunched(uint64_t executable, StackSource stack) {
  Executable* graph = Find(executable);
  if (graph == nullptr) return;
  Site& site = *graph->site;
  site.record->last_launch = graph->last_launch = context_.clock.Now();
  site.record->live = site.live.size();
  ++site.record->replays;
  Recycle(std::exchange(graph->overtaken, nullptr));
  // They were evicted while their site was still in use, as they should be.
  for (OvertakenRecord* record : std::exchange(site.destroyed, {})) Recycle(record);
  if (!graph->losses.empty()) {
    ++site.record->dangling_launches;
    ReportLosses(*graph, stack());
  }
  if (!std::has_single_bit(++graph->launches)) return;
  for (const auto& [made, each] : site.live) {
    if (made >= graph->made) break;
    if (Executable& old = executables_[each]; old.last_launch < graph->made) Overtake(old, *graph);
  }
}

void GraphLog::OnDestroyed(uint64_t executable) {
  Executable* graph = Find(executable);
  if (graph == nullptr) return;
  Forget(executable, *graph);
  if (graph->capture) Leave(*graph->capture);
  if (graph->overtaken != nullptr) {
    graph->overtaken->destroyed = context_.clock.Now();
    graph->site->destroyed.push_back(graph->overtaken);
  }
  graph->site->live.erase(graph->made);
  executables_.erase(executable);
}

void GraphLog::OnEnd() {
  for (auto& [key, segment] : segments_) Unpin(segment);
}

}  // namespace whoholds::tracker
