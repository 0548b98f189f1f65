// Reads an at::Tensor's fields directly. Torch's own getters can run Python, raise warnings and
// materialise copy-on-write storage, and would tie the shim to one version.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "recording/format/format.h"

namespace whoholds::hooks::torch {

struct Device {
  static constexpr int8_t kCuda = 1;

  int8_t type;
  int8_t index;
};

// The words of a c10::DataPtr: the address, a deleter and its context in either order, the device.
class DataPointer {
 public:
  explicit DataPointer(const uint64_t* words) : words_(words) {}

  uint64_t address() const { return words_[0]; }
  std::span<const uint64_t> deleter_and_context() const { return {words_ + 1, 2}; }
  Device device() const {
    return {static_cast<int8_t>(words_[3]), static_cast<int8_t>(words_[3] >> 8)};
  }
  // Only a plain allocator's context is the address itself. Any other memory may be borrowed.
  bool IsOwned() const {
    return address() != 0 && (words_[1] == address() || words_[2] == address());
  }

 private:
  const uint64_t* words_;
};

struct Tensor {
  const void* storage = nullptr;  // The StorageImpl.
  uint64_t storage_address = 0;
  uint64_t storage_size = 0;
  uint64_t address = 0;  // Of the first element.
  uint64_t elements = 0;
  uint64_t dimensions = 0;
  const uint64_t* sizes = nullptr;
  const uint64_t* strides = nullptr;
  recording::DType type = recording::DType::kUnknown;
  bool on_host = false;
};

enum class Calibration : uint8_t { kPending, kDone, kFailed };

Calibration CalibrationState();

// Learns where this torch keeps the fields, from a TensorImpl that the program made. Call it inside
// RunExclusive. It gives up after many tensors that fit no known shape.
void Calibrate(const void* impl);

// Where the fields are, in 8-byte words.
struct Offsets {
  size_t storage = 0;  // In TensorImpl. The autograd data follows it.
  size_t shape = 0;    // The Python object precedes it.
  size_t data = 0;     // In StorageImpl.
};
inline constexpr size_t kImplWords = 26;
inline constexpr size_t kStorageWords = 16;
inline constexpr size_t kSizeAfterData = 4;

const Offsets& TensorOffsets();

// The same from copies of the two objects' words, for a tensor that another thread may be changing.
// `sizes` and `strides` then point into `impl`, and are null beyond five dimensions.
std::optional<Tensor> ReadCopiedTensor(const uint64_t* impl, const uint64_t* storage);

// These need a finished calibration. Empty for a tensor without plain strided storage.
uint64_t ElementCount(const void* impl);
std::optional<Tensor> ReadTensor(const void* impl);

}  // namespace whoholds::hooks::torch
