#include "tracker/routine.h"

#include <algorithm>

#include "platform/host_thread.h"
#include "tracker/core.h"
#include "tracker/device/devices.h"

namespace whoholds::tracker {
namespace {

// A stack is routine once it has freed so many times the most that it has held.
constexpr uint64_t kRounds = 8;
constexpr size_t kMostNoted = 256;
// The tracker does its timed work at events, so it hears of one at least this often.
constexpr Nanoseconds kLongestSilence = 20 * kMillisecond;

}  // namespace

Routine::Routine(Core& core) : core_(core) { noted_.reserve(kMostNoted); }

[[gnu::hot]] bool Routine::Allocate(Range addresses, Allocator allocator) {
  const std::optional<ProgramTime> now = Admit(addresses);
  if (!now) return false;
  Note(addresses, allocator, *now);
  core_.logs->meter.Added(addresses.size());
  return true;
}

[[gnu::hot]] bool Routine::AllocateOnDevice(Range addresses, int device) {
  if (!core_.logs->devices) return false;
  DeviceLedger& ledger = core_.logs->devices->ledger();
  const std::optional<recording::Pool> pool = ledger.PlainPoolAt(addresses, device);
  if (!pool) return false;
  const std::optional<ProgramTime> now = Admit(addresses);
  if (!now) return false;
  Noted& tensor = Note(addresses, Allocator::kTorch, *now);
  tensor.on_device = ledger.AddEntries({.address = addresses.begin,
                                        .size = addresses.size(),
                                        .born = tensor.born,
                                        .block = tensor.id,
                                        .stack = tensor.stack,
                                        .device = static_cast<int16_t>(device),
                                        .pool = *pool});
  return true;
}

[[gnu::hot]] bool Routine::Free(uint64_t address) {
  const auto block = Find(address);
  if (block == noted_.end() || block->addresses.begin != address ||
      core_.context.clock.Now() >= block->born + kLasting) {
    return false;
  }
  if (block->IsOnDevice()) {
    core_.logs->devices->ledger().RemoveEntries(block->addresses, block->on_device);
  } else if (core_.logs->meter.ReleaseWithoutAsking(block->addresses.size())) {
    core_.logs->account.OnCameAndWent(block->addresses.size());
  } else {
    return false;
  }
  Retire(block);
  return true;
}

bool Routine::CopyInto(uint64_t address) {
  const auto block = Find(address);
  // An upload also shows the pinned tensor that it comes from.
  if (block == noted_.end() || block->IsOnDevice()) return false;
  block->is_copy = true;
  return true;
}

bool Routine::UseInBackward(uint64_t address) {
  const auto block = Find(address);
  if (block == noted_.end()) return false;
  if (!std::exchange(block->is_used_by_backward, true) && block->IsOnDevice())
    ++block->on_device.site->read_by_backward;
  return true;
}

uint64_t Routine::SizeAt(uint64_t address) {
  const auto block = Find(address);
  return block != noted_.end() && block->addresses.begin == address ? block->addresses.size() : 0;
}

bool Routine::Drop(uint64_t address) {
  const auto block = Find(address);
  if (block == noted_.end()) return false;
  core_.logs->account.OnAdded(block->addresses.size());
  Retire(block);
  return true;
}

void Routine::Enter(Range addresses) {
  for (size_t i = noted_.size(); i-- > 0;) {
    if (noted_[i].addresses.Overlaps(addresses)) Enter(noted_.begin() + static_cast<ptrdiff_t>(i));
  }
}

void Routine::EnterLasting() {
  while (!noted_.empty() && core_.context.clock.Recent() >= noted_[0].born + kLasting)
    Enter(noted_.begin());
}

void Routine::EnterAll() {
  while (!noted_.empty()) Enter(noted_.begin());
}

void Routine::OnAdded(const Block& block) {
  if (!Counts(block)) return;
  Site& site = SiteOf(block.stack);
  site.live += block.size;
  if (site.live > site.most) site = {site.live, site.live, 0, &core_.blocks.SiteOf(block.stack)};
}

void Routine::OnResized(const Block& block, uint64_t old_size) {
  if (!Counts(block)) return;
  Site& site = SiteOf(block.stack);
  site.live = SaturatingSub(site.live, old_size);
  site.uneventful = 0;
  OnAdded(block);
}

void Routine::OnFreeing(const Block& block) {
  if (!Counts(block)) return;
  const BlockLinks& links = block.links();
  const bool has_lasted = core_.context.clock.Recent() >= block.born + kLasting;
  const bool is_copy = block.filled_by != StackId{} || !links.copied_in.empty();
  // A buffer on the way from an original to a copy that may stay.
  const bool is_staging = std::ranges::any_of(links.copied_out, [&](const CopyEdge* edge) {
    return SiteOf(edge->destination->stack).uneventful == 0;
  });
  uint64_t& uneventful = SiteOf(block.stack).uneventful;
  if (block.pool || !links.origins.empty() || (is_copy && (has_lasted || is_staging))) {
    uneventful = 0;
  } else if (!has_lasted) {
    uneventful += block.size;
  }
}

void Routine::OnRemoved(const Block& block) {
  if (!Counts(block)) return;
  uint64_t& live = SiteOf(block.stack).live;
  live = SaturatingSub(live, block.size);
}

void Routine::Forget() {
  for (const Noted& block : noted_) core_.filter.Remove(block.addresses.begin);
  noted_.clear();
  sites_.clear();
}

[[gnu::hot]] std::optional<ProgramTime> Routine::Admit(Range addresses) {
  Context& context = core_.context;
  if (core_.annotations.HasScopes() || context.scopes_counting_brief_copies > 0)
    return std::nullopt;
  stack_ = core_.stacks.Recognize(core_.caller);
  if (!stack_ || static_cast<size_t>(*stack_) >= sites_.size()) return std::nullopt;
  const Site& site = sites_[static_cast<size_t>(*stack_)];
  if (site.uneventful < kRounds * site.most || site.live + addresses.size() > site.most ||
      site.most > context.options.min_finding / 2 || noted_.size() == kMostNoted ||
      core_.filter.MayContain(reinterpret_cast<const void*>(addresses.begin))) {
    return std::nullopt;
  }
  const ProgramTime now = context.clock.Now();
  if (now >= context.writer.header().last_event + kLongestSilence) return std::nullopt;
  return now;
}

[[gnu::hot]] Routine::Noted& Routine::Note(Range addresses, Allocator allocator, ProgramTime now) {
  const StackId stack = *TakeStack();
  core_.logs->account.OnLine(stack);
  SiteOf(stack).live += addresses.size();
  core_.filter.Add(addresses.begin);
  return noted_.emplace_back(
      Noted{.addresses = addresses,
            .id = core_.blocks.NewId(),
            .born = now,
            .stack = stack,
            .thread = platform::HostThreadId(core_.context.writer.header().pid),
            .allocator = allocator});
}

bool Routine::Counts(const Block& block) const {
  const bool is_device_tensor = block.IsOnDevice() && block.allocator == Allocator::kTorch;
  return (block.IsInHostHeap() || is_device_tensor) && !core_.blocks.IsInherited(block);
}

[[gnu::hot]] Routine::Site& Routine::SiteOf(StackId stack) {
  const auto index = static_cast<size_t>(stack);
  if (index >= sites_.size()) sites_.resize(index + 1);
  return sites_[index];
}

// Newest first, since those go first.
[[gnu::hot]] Routine::Iterator Routine::Find(uint64_t address) {
  const auto found = std::find_if(noted_.rbegin(), noted_.rend(), [&](const Noted& block) {
    return block.addresses.Contains(address);
  });
  return found != noted_.rend() ? std::prev(found.base()) : noted_.end();
}

[[gnu::hot]] Routine::Noted Routine::Take(Iterator block) {
  const Noted taken = *block;
  noted_.erase(block);
  core_.filter.Remove(taken.addresses.begin);
  uint64_t& live = SiteOf(taken.stack).live;
  live = SaturatingSub(live, taken.addresses.size());
  return taken;
}

[[gnu::hot]] void Routine::Retire(Iterator block) {
  const Noted gone = Take(block);
  core_.blocks.CountUnseen(*SiteOf(gone.stack).record, gone.addresses.size());
}

void Routine::Enter(Iterator block) {
  const Noted noted = Take(block);
  // Then one of the two was freed by a call that no hook saw.
  if (!core_.blocks.HeapBlocksIn(noted.addresses).empty()) {
    if (noted.IsOnDevice())
      core_.logs->devices->ledger().RemoveEntries(noted.addresses, noted.on_device);
    return;
  }
  Block entered{.id = noted.id,
                .address = noted.addresses.begin,
                .size = noted.addresses.size(),
                .born = noted.born,
                .stack = noted.stack,
                .allocator = noted.allocator,
                .filled_by = noted.is_copy ? noted.stack : StackId{},
                .piece = noted.on_device.piece,
                .device_site = noted.on_device.site};
  if (noted.IsOnDevice()) entered.PutOn(noted.on_device.site->device);
  Block& added = core_.Follow(std::move(entered));
  added.record->thread = noted.thread;
  added.holding.used_by_backward = noted.is_used_by_backward;
}

}  // namespace whoholds::tracker
