// Reads an at::Tensor's fields directly. Torch's own getters can run Python, raise warnings and
// materialise copy-on-write storage, and would tie the shim to one version.
#pragma once

#include <cstdint>
#include <optional>

#include "recording/format.h"

namespace whoholds::hooks::torch {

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

// These need a finished calibration. Empty for a tensor without plain strided storage.
uint64_t ElementCount(const void* impl);
std::optional<Tensor> ReadTensor(const void* impl);

}  // namespace whoholds::hooks::torch
