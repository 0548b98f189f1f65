// Everything that the tracker knows of GPUs, and the handles by which the driver names things.
#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/memory_reader.h"
#include "tracker/device/device_ledger.h"
#include "tracker/device/graph_log.h"

namespace whoholds::tracker {

class Devices final : public DeviceReader {
 public:
  struct Pool {
    int device = 0;
    bool managed = false;
  };
  // Arrays have no address, so each is given one that no machine has.
  struct Array {
    uint64_t address = 0;
    uint64_t element_size = 0;
    uint64_t pitch = 0;
    uint64_t height = 0;
  };
  // Copies pieces of device memory to `out`. `era` changes whenever a context has ended.
  using Read = bool (*)(int device, uint64_t context, uint64_t era, std::span<const Range> pieces,
                        char* out);

  explicit Devices(Core& core);

  DeviceMeter& meter() { return meter_; }
  DeviceLedger& ledger() { return ledger_; }
  GraphLog& graphs() { return graphs_; }
  recording::WitnessRecord& witnesses();
  StackId CaptureStack();

  void OnContext(uint64_t context, int device);
  void OnContextEnded(uint64_t context, Ticket ticket);
  std::optional<int> DeviceOf(uint64_t context) const;
  bool HasSeveralContexts() const { return contexts_.size() > 1; }
  void OnPrimaryRetained(uint64_t context, int device);
  // The context that a release or a reset of the device's primary one would end, or zero.
  uint64_t PrimaryEndedBy(int device, bool reset) const;
  void OnPrimaryReleased(int device);

  void OnPool(uint64_t handle, Pool pool) { pools_[handle] = pool; }
  std::optional<Pool> PoolOf(uint64_t handle) const;

  void OnArray(uint64_t handle, Array array, const DeviceLedger::Request& request);
  Array ArrayOf(uint64_t handle) const;
  void ForgetArray(uint64_t handle, uint64_t address);

  void OnGraphLaunched(uint64_t executable, int device);
  void OnTorchRefused(int device, uint64_t size, recording::Room room);
  void OnEnd();

  // Null once the driver has shut down or failed us.
  void SetReader(Read read) { read_ = read; }
  bool ReadDevice(const Block& block, std::span<const Range> pieces, char* out) override;

  void OnBlockRemoved(const Block& block);

 private:
  struct Primary {
    uint64_t context = 0;
    uint64_t retains = 0;
  };

  Core& core_;
  DeviceMeter meter_;
  GraphLog graphs_;
  DeviceLedger ledger_{core_, meter_, graphs_};
  recording::WitnessRecord* witnesses_ = nullptr;
  absl::flat_hash_map<uint64_t, int> contexts_;
  absl::flat_hash_map<int, Primary> primaries_;
  absl::flat_hash_map<uint64_t, Pool> pools_;
  absl::flat_hash_map<uint64_t, Array> arrays_;
  uint64_t next_array_ = uint64_t{1} << 62;
  uint64_t era_ = 1;
  Read read_ = nullptr;
};

}  // namespace whoholds::tracker
