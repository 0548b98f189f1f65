// Keeps each device's totals, peak and history, and what every stack holds of them.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "recording/format/device_format.h"
#include "tracker/account/course_log.h"
#include "tracker/context.h"
#include "tracker/device/piece_log.h"

namespace whoholds::tracker {

using recording::DeviceKind;
using recording::DeviceSiteRecord;
using recording::Owner;

struct Core;

class DeviceMeter {
 public:
  static constexpr int kMostDevices = 127;

  explicit DeviceMeter(Core& core);

  recording::DeviceRecord& Of(int device) { return *StateOf(device).record; }
  PieceLog& PiecesOf(int device) { return StateOf(device).pieces; }
  DeviceSiteRecord& SiteOf(recording::StackId stack, int device, Owner owner, DeviceKind kind);

  void Charge(DeviceSiteRecord& site, int64_t bytes, int count);
  // For memory that comes from the driver or goes back, and for a tensor in no known segment.
  void Count(int device, DeviceKind kind, int64_t change, Owner owner);
  // Torch's cache is that large, tensors included, though its segments were not seen. From now on
  // what a tensor frees is taken to stay there.
  void SetTorchReserved(int device, DeviceKind kind, uint64_t reserved);
  void ForgetUnseenCache(int device) { SetUnseenCache(StateOf(device), 0); }
  // Whether one more tensor of that size needs no new record, and no point of the course.
  bool IsQuietFor(int device, uint64_t size);
  // After the changes that belong to one event, if any was a rise.
  void AfterRise(int device, recording::StackId stack);
  // The recording is about to be read, or to end.
  void AddToCourses();

  void OnFailure(recording::StackId stack, int device, uint64_t requested, recording::Room room);
  // A library that makes room and asks again, or asks for less, has not run out.
  void OnLibrarySuccess(recording::StackId stack, uint64_t size);

 private:
  struct State {
    recording::DeviceRecord* record = nullptr;
    PieceLog pieces;
    CourseLog course;
    recording::HighsRecord* highs = nullptr;
    std::vector<const DeviceSiteRecord*> tensor_sites{};
    uint64_t tensors_for_point = 0;  // The course gets its next point at either of these.
    uint64_t work_for_point = 0;
    std::optional<DeviceKind>
        unseen_kind{};  // These two are of the cache whose segments were not seen.
    uint64_t unseen_cache = 0;
  };

  static size_t IndexOf(int device) {
    return device < 0 ? 0 : size_t{1} + std::min(device, kMostDevices);
  }
  State& StateOf(int device) {
    const size_t index = IndexOf(device);
    return index < devices_.size() && devices_[index] ? *devices_[index] : AddState(device);
  }
  State& AddState(int device);
  static bool IsPointDue(const State& state, uint64_t more_bytes);
  void Add(recording::DeviceRecord& record, DeviceKind kind, int64_t change, bool is_torchs);
  void SetUnseenCache(State& state, uint64_t bytes);
  void AddToTimeline(recording::DeviceRecord& record);
  void AddToCourse(State& state);

  Core& core_;
  Context& context_;
  std::vector<std::unique_ptr<State>> devices_;  // Pinned memory comes first.
  absl::flat_hash_map<uint64_t, DeviceSiteRecord*> sites_;
  recording::FailureRecord* failure_ = nullptr;
  uint64_t failures_in_a_row_ = 0;
};

}  // namespace whoholds::tracker
