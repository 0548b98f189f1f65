#include "tracker/device/device_meter.h"

namespace whoholds::tracker {
namespace {

using recording::DeviceRecord;
using recording::DeviceSample;

constexpr Nanoseconds kFirstInterval = 10 * kMillisecond;

DeviceSample Join(const DeviceSample& first, const DeviceSample& second) {
  return {first.time, std::max(first.most, second.most), second.until, second.last};
}

}  // namespace

DeviceRecord& DeviceMeter::Of(int device) {
  const size_t index = device < 0 ? 0 : size_t{1} + std::min(device, kMostDevices);
  if (index >= devices_.size()) devices_.resize(index + 1);
  if (devices_[index] == nullptr) {
    devices_[index] =
        context_.writer.Append(DeviceRecord{.device = device, .sample_interval = kFirstInterval});
  }
  return *devices_[index];
}

DeviceSiteRecord& DeviceMeter::SiteOf(recording::StackId stack, int device, Owner owner,
                                      DeviceKind kind) {
  const uint64_t key = (uint64_t{static_cast<uint32_t>(stack)} << 32) |
                       (uint64_t{static_cast<uint8_t>(device)} << 16) |
                       (static_cast<uint64_t>(owner) << 8) | static_cast<uint64_t>(kind);
  DeviceSiteRecord*& site = sites_[key];
  if (site == nullptr) {
    site = context_.writer.Append(DeviceSiteRecord{
        .stack = stack, .device = static_cast<int16_t>(device), .owner = owner, .kind = kind});
  }
  return *site;
}

void DeviceMeter::Charge(DeviceSiteRecord& site, int64_t change) {
  DeviceRecord& device = Of(site.device);
  if (std::exchange(site.peak_serial, device.peak_serial) != device.peak_serial) {
    site.at_peak = site.live;
  }
  site.live.bytes += change;
  site.live.count += change < 0 ? -1 : 1;
  if (site.owner == Owner::kTensor) device.now.in_tensors += change;
}

void DeviceMeter::Count(int device, DeviceKind kind, int64_t change) {
  DeviceRecord& record = Of(device);
  record.now.by_kind[static_cast<size_t>(kind)] += change;
  if (kind == DeviceKind::kImported) return;
  record.now.total += change;
  AddToTimeline(record);
}

void DeviceMeter::UpdatePeak(int device) {
  DeviceRecord& record = Of(device);
  const auto height = [](const recording::DeviceBytes& bytes) {
    return std::tuple(bytes.total, bytes.in_tensors,
                      bytes.by_kind[static_cast<size_t>(DeviceKind::kImported)]);
  };
  if (height(record.now) <= height(record.at_peak)) return;
  record.at_peak = record.now;
  record.peak_time = context_.writer.header().last_event;
  ++record.peak_serial;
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

uint64_t DeviceMeter::OnFailure(recording::StackId stack, int device, uint64_t requested) {
  if (failure_ == nullptr) failure_ = context_.writer.Append(recording::FailureRecord{});
  const recording::DeviceBytes& bytes = Of(device).now;
  const uint64_t cached = SaturatingSub(bytes.torch_reserved, bytes.in_tensors);
  failures_in_a_row_ = failure_->stack == stack ? failures_in_a_row_ + 1 : 1;
  *failure_ = {.stack = stack,
               .device = device,
               .count = failure_->count + 1,
               .time = context_.clock.Now(),
               .requested = requested,
               .in_use = SaturatingSub(bytes.total, cached),
               .cached = cached};
  for (const auto& [key, site] : sites_) site->at_failure = site->live;
  return failure_->count;
}

void DeviceMeter::OnLibrarySuccess(recording::StackId stack, uint64_t size) {
  const uint64_t failures = std::exchange(failures_in_a_row_, 0);
  if (failures > 0 && (failure_->stack == stack || failure_->requested == size) &&
      context_.clock.Now() < failure_->time + kSecond) {
    failure_->count -= failures;
  }
}

}  // namespace whoholds::tracker
