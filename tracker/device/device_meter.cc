#include "tracker/device/device_meter.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "recording/format/series.h"
#include "tracker/core.h"

namespace whoholds::tracker {
namespace {

using recording::DeviceRecord;
using recording::DeviceSample;

constexpr Nanoseconds kFirstInterval = 10 * kMillisecond;
constexpr Nanoseconds kFirstIntervalOfHighs = 10'000;
// The course gets a point when the tensors have reached a high, or the work has grown, by one part
// in so many.
constexpr uint64_t kPartsOfTensors = 128;
constexpr uint64_t kPartsOfWork = 32;

DeviceSample Join(const DeviceSample& first, const DeviceSample& second) {
  return {first.time, std::max(first.most, second.most), second.until, second.last};
}

}  // namespace

DeviceMeter::DeviceMeter(Core& core) : core_(core), context_(core.context) {}

DeviceMeter::State& DeviceMeter::AddState(int device) {
  const size_t index = IndexOf(device);
  if (index >= devices_.size()) devices_.resize(index + 1);
  devices_[index] = std::make_unique<State>(State{
      context_.writer.Append(DeviceRecord{.device = device, .sample_interval = kFirstInterval}),
      PieceLog(context_), CourseLog(context_, core_.stacks, recording::GpuNumberOf(device))});
  return *devices_[index];
}

[[gnu::hot]] DeviceSiteRecord& DeviceMeter::SiteOf(recording::StackId stack, int device,
                                                   Owner owner, DeviceKind kind) {
  const uint64_t key = (uint64_t{static_cast<uint32_t>(stack)} << 32) |
                       (uint64_t{static_cast<uint8_t>(device)} << 16) |
                       (static_cast<uint64_t>(owner) << 8) | static_cast<uint64_t>(kind);
  DeviceSiteRecord*& site = sites_[key];
  if (site == nullptr) {
    site = context_.writer.Append(DeviceSiteRecord{
        .stack = stack, .device = static_cast<int16_t>(device), .owner = owner, .kind = kind});
    if (owner == Owner::kTensor && device != recording::kHost && stack != StackId{})
      StateOf(device).tensor_sites.push_back(site);
  }
  return *site;
}

[[gnu::hot]] void DeviceMeter::Charge(DeviceSiteRecord& site, int64_t bytes, int count) {
  State& state = StateOf(site.device);
  DeviceRecord& device = *state.record;
  if (std::exchange(site.peak_serial, device.peak_serial) != device.peak_serial) {
    site.at_peak = site.live;
  }
  site.live.bytes += bytes;
  site.live.count += count;
  if (site.owner != Owner::kTensor) return;
  device.now.in_tensors += bytes;
  if (count <= 0) return;
  state.course.OnAllocated(bytes);
  state.course.OnStack(site.stack);
}

void DeviceMeter::Add(DeviceRecord& record, DeviceKind kind, int64_t change, bool is_torchs) {
  record.now.by_kind[static_cast<size_t>(kind)] += change;
  if (kind == DeviceKind::kImported || change == 0) return;
  record.now.total += change;
  if (is_torchs) record.now.torch_reserved += change;
}

void DeviceMeter::Count(int device, DeviceKind kind, int64_t change, Owner owner) {
  State& state = StateOf(device);
  Add(*state.record, kind, change, owner >= Owner::kTorchPool);
  if (owner == Owner::kTensor && state.unseen_kind) {
    SetUnseenCache(state, change > 0 ? SaturatingSub(state.unseen_cache, change)
                                     : state.unseen_cache - change);
  } else if (kind != DeviceKind::kImported) {
    AddToTimeline(*state.record);
  }
}

void DeviceMeter::SetUnseenCache(State& state, uint64_t bytes) {
  if (!state.unseen_kind) return;
  Add(*state.record, *state.unseen_kind,
      static_cast<int64_t>(bytes - std::exchange(state.unseen_cache, bytes)), true);
  AddToTimeline(*state.record);
}

void DeviceMeter::SetTorchReserved(int device, DeviceKind kind, uint64_t reserved) {
  State& state = StateOf(device);
  if (!state.unseen_kind) state.unseen_kind = kind;
  SetUnseenCache(state,
                 SaturatingSub(reserved, state.record->now.torch_reserved - state.unseen_cache));
}

[[gnu::hot]] void DeviceMeter::AfterRise(int device, StackId stack) {
  State& state = StateOf(device);
  DeviceRecord& record = *state.record;
  const auto height = [](const recording::DeviceBytes& bytes) {
    return std::tuple(bytes.total, bytes.in_tensors,
                      bytes.by_kind[static_cast<size_t>(DeviceKind::kImported)]);
  };
  const ProgramTime now = context_.clock.Recent();
  if (height(record.now) > height(record.at_peak)) {
    record.at_peak = record.now;
    record.peak_time = now;
    record.peak.stack = stack;
    record.peak.last_block = core_.blocks.last_id();
    ++record.peak_serial;
  }
  if (device == recording::kHost) return;
  if (height(record.now) == height(record.at_peak)) state.pieces.KeepForPeak(record.peak);
  if (state.highs == nullptr) {
    const recording::DeviceHighsRecord first{.device = device,
                                             .highs = {.interval = kFirstIntervalOfHighs}};
    state.highs = &context_.writer.Append(first)->highs;
  }
  const recording::HighSample sample{
      .time = now, .resident = record.now.total - record.now.Cached(), .stack = stack};
  recording::AddSample<recording::HighSample>(sample, state.highs->samples, state.highs->count,
                                              state.highs->interval);
  if (IsPointDue(state, 0)) AddToCourse(state);
}

bool DeviceMeter::IsPointDue(const State& state, uint64_t more_bytes) {
  return state.record->now.in_tensors + more_bytes >= state.tensors_for_point ||
         state.course.allocated() + more_bytes >= state.work_for_point;
}

bool DeviceMeter::IsQuietFor(int device, uint64_t size) {
  const State& state = StateOf(device);
  return state.pieces.HasFreeSlot() && !IsPointDue(state, size);
}

void DeviceMeter::AddToCourse(State& state) {
  if (state.tensor_sites.empty()) return;
  Shares shares;
  for (const DeviceSiteRecord* site : state.tensor_sites)
    AddShare(shares, {.sort = Sort::kBlocks, .memory = Memory::kDevice, .stack = site->stack},
             site->live.bytes);
  state.course.Add(shares);
  const uint64_t tensors = state.record->now.in_tensors;
  const uint64_t work = state.course.allocated();
  state.tensors_for_point =
      std::max(state.tensors_for_point, tensors + std::max(tensors / kPartsOfTensors, kMiB));
  state.work_for_point = work + std::max(work / kPartsOfWork, kMiB);
}

void DeviceMeter::AddToCourses() {
  for (const auto& state : devices_) {
    if (state != nullptr) AddToCourse(*state);
  }
}

void DeviceMeter::AddToTimeline(DeviceRecord& record) {
  const MachineTime now = context_.clock.RecentOnMachine();
  const DeviceSample sample{now, record.now.total, now, record.now.total};
  uint64_t& count = record.sample_count;
  auto& samples = record.samples;
  if (count > 0 && now < samples[count - 1].time + record.sample_interval) {
    samples[count - 1] = Join(samples[count - 1], sample);
    return;
  }
  if (count == samples.size()) {
    count /= 2;
    record.sample_interval *= 2;
    for (size_t i = 0; i < count; ++i) samples[i] = Join(samples[2 * i], samples[(2 * i) + 1]);
  }
  samples[count++] = sample;
}

void DeviceMeter::OnFailure(StackId stack, int device, uint64_t requested, recording::Room room) {
  if (failure_ == nullptr) failure_ = context_.writer.Append(recording::FailureRecord{});
  State& state = StateOf(device);
  const recording::DeviceBytes& bytes = state.record->now;
  AddToCourse(state);
  failures_in_a_row_ = failure_->stack == stack ? failures_in_a_row_ + 1 : 1;
  *failure_ = {.stack = stack,
               .device = device,
               .count = failure_->count + 1,
               .time = context_.clock.Now(),
               .requested = requested,
               .in_use = SaturatingSub(bytes.total, bytes.Cached()),
               .cached = bytes.Cached(),
               .instant = {.stack = stack, .last_block = core_.blocks.last_id()},
               .room = room};
  state.pieces.KeepForRefusal(failure_->instant);
  for (const auto& [key, site] : sites_) site->at_failure = site->live;
  core_.logs->holders.schedule().OnRefusal(failure_->count);
}

void DeviceMeter::OnLibrarySuccess(recording::StackId stack, uint64_t size) {
  const uint64_t failures = std::exchange(failures_in_a_row_, 0);
  if (failures > 0 && (failure_->stack == stack || failure_->requested == size) &&
      context_.clock.Now() < failure_->time + kSecond) {
    failure_->count -= failures;
    core_.logs->holders.schedule().ForgetRefusal();
  }
}

}  // namespace whoholds::tracker
