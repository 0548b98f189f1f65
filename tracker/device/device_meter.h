// Keeps each device's totals, peak and timeline, and what every stack holds of them.
#pragma once

#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "recording/format/device_format.h"
#include "tracker/context.h"

namespace whoholds::tracker {

using recording::DeviceKind;
using recording::DeviceSiteRecord;
using recording::Owner;

class DeviceMeter {
 public:
  static constexpr int kMostDevices = 127;

  explicit DeviceMeter(Context& context) : context_(context) {}

  recording::DeviceRecord& Of(int device);
  DeviceSiteRecord& SiteOf(recording::StackId stack, int device, Owner owner, DeviceKind kind);

  // A negative change takes one allocation away.
  void Charge(DeviceSiteRecord& site, int64_t change);
  void Count(int device, DeviceKind kind, int64_t change);
  // After the changes that belong to one event.
  void UpdatePeak(int device);

  // Returns how many there have been.
  uint64_t OnFailure(recording::StackId stack, int device, uint64_t requested);
  // A library that makes room and asks again, or asks for less, has not run out.
  void OnLibrarySuccess(recording::StackId stack, uint64_t size);

 private:
  void AddToTimeline(recording::DeviceRecord& record);

  Context& context_;
  std::vector<recording::DeviceRecord*> devices_;  // Pinned memory comes first.
  absl::flat_hash_map<uint64_t, DeviceSiteRecord*> sites_;
  recording::FailureRecord* failure_ = nullptr;
  uint64_t failures_in_a_row_ = 0;
};

}  // namespace whoholds::tracker
