#include "hooks/torch/tensor.h"

#include <array>
#include <atomic>

#include "platform/memory.h"
#include "recording/format/dtype.h"

namespace whoholds::hooks::torch {
namespace {

using recording::DType;

// In 8-byte words. Every version keeps this run together; only its start moves.
constexpr size_t kInlineDimensions = 5;
constexpr size_t kSizesWord = 1;
constexpr size_t kStridesWord = kSizesWord + kInlineDimensions;
constexpr size_t kOffsetWord = kStridesWord + kInlineDimensions;
constexpr size_t kCountWord = kOffsetWord + 1;
constexpr size_t kTypeWord = kCountWord + 1;  // Element type, device type, index, "has a device".
constexpr uint64_t kMostDimensions = 64;
constexpr int kMostAttempts = 200;

Offsets offsets;
std::atomic<Calibration> state{Calibration::kPending};

DType TypeOf(uint64_t scalar_type) {
  using enum DType;
  // c10::ScalarType, whose numbers are part of torch's file formats.
  constexpr std::array kTypes = {kU8,      kI8,      kI16,     kI32,     kI64,     kF16,
                                 kF32,     kF64,     kUnknown, kC64,     kC128,    kBool,
                                 kUnknown, kUnknown, kUnknown, kBF16,    kUnknown, kUnknown,
                                 kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kF8E5M2,
                                 kF8E4M3,  kUnknown, kUnknown, kU16,     kU32,     kU64};
  return scalar_type < kTypes.size() ? kTypes[scalar_type] : kUnknown;
}

// Empty unless the fields agree with each other and the elements fit in the storage.
std::optional<Tensor> Interpret(const uint64_t* shape, const uint64_t* storage) {
  Tensor tensor{.storage_address = storage[0],
                .storage_size = storage[kSizeAfterData],
                .elements = shape[kCountWord],
                .dimensions = shape[0],
                .sizes = shape + kSizesWord,
                .strides = shape + kStridesWord,
                .type = TypeOf(shape[kTypeWord] & 0xffff),
                .on_host = ((shape[kTypeWord] >> 16) & 0xff) == 0};
  if (tensor.storage_address == 0 || tensor.type == DType::kUnknown || tensor.elements == 0 ||
      tensor.dimensions > kMostDimensions) {
    return std::nullopt;
  }
  if (tensor.dimensions > kInlineDimensions) {
    tensor.sizes = reinterpret_cast<const uint64_t*>(shape[kSizesWord]);
    tensor.strides = tensor.sizes + tensor.dimensions;
  }
  uint64_t elements = 1;
  uint64_t last = shape[kOffsetWord];
  for (uint64_t i = 0; i < tensor.dimensions; ++i) {
    elements *= tensor.sizes[i];
    last += (tensor.sizes[i] - 1) * tensor.strides[i];
  }
  if (elements != tensor.elements || last >= tensor.storage_size / SizeOf(tensor.type)) {
    return std::nullopt;
  }
  tensor.address = tensor.storage_address + (shape[kOffsetWord] * SizeOf(tensor.type));
  return tensor;
}

// The words of an object, with zeros for those that cannot be read.
template <size_t kCount>
std::array<uint64_t, kCount> WordsAt(uint64_t address) {
  std::array<uint64_t, kCount> words{};
  for (size_t i = 0; i < kCount && address % 8 == 0; ++i, address += 8) {
    if ((i == 0 || address % kPageSize == 0) && !platform::IsReadable(address)) break;
    words[i] = *reinterpret_cast<const uint64_t*>(address);
  }
  return words;
}

}  // namespace

Calibration CalibrationState() { return state.load(std::memory_order_acquire); }

void Calibrate(const void* impl) {
  if (CalibrationState() != Calibration::kPending) return;
  const auto words = WordsAt<kImplWords>(reinterpret_cast<uint64_t>(impl));
  bool has_shape = false;
  for (size_t shape = 4; shape + kTypeWord < kImplWords; ++shape) {
    if (words[shape] > kInlineDimensions || ((words[shape + kTypeWord] >> 32) & 0xff) != 1)
      continue;
    // An empty or a meta tensor has no data to learn from.
    has_shape |= words[shape + kCountWord] == 0 || ((words[shape + kTypeWord] >> 16) & 0xff) != 0;
    for (const size_t first : {2, 3}) {  // After the vtable and the reference counts.
      const auto storage = WordsAt<kStorageWords>(words[first]);
      const auto tensor = Interpret(&words[shape], &storage[first]);
      if (!tensor || tensor->storage_size >= uint64_t{1} << 40 ||
          (tensor->on_host && !platform::IsReadable(tensor->address))) {
        continue;
      }
      offsets = {.storage = first, .shape = shape, .data = first};
      state.store(Calibration::kDone, std::memory_order_release);
      return;
    }
  }
  static int attempts = 0;
  if (!has_shape && ++attempts == kMostAttempts) state.store(Calibration::kFailed);
}

uint64_t ElementCount(const void* impl) {
  return static_cast<const uint64_t*>(impl)[offsets.shape + kCountWord];
}

const Offsets& TensorOffsets() { return offsets; }

std::optional<Tensor> ReadCopiedTensor(const uint64_t* impl, const uint64_t* storage) {
  const uint64_t* shape = impl + offsets.shape;
  if (shape[0] <= kInlineDimensions) return Interpret(shape, storage + offsets.data);
  std::array<uint64_t, kTypeWord + 1> flat{1, shape[kCountWord]};
  std::copy_n(shape + kOffsetWord, 3, &flat[kOffsetWord]);
  auto tensor = Interpret(flat.data(), storage + offsets.data);
  if (tensor) {
    tensor->sizes = tensor->strides = nullptr;
    tensor->dimensions = 0;
  }
  return tensor;
}

std::optional<Tensor> ReadTensor(const void* impl) {
  const auto* words = static_cast<const uint64_t*>(impl);
  const auto* storage = reinterpret_cast<const uint64_t*>(words[offsets.storage]);
  if (storage == nullptr) return std::nullopt;
  auto tensor = Interpret(words + offsets.shape, storage + offsets.data);
  if (tensor) tensor->storage = storage;
  return tensor;
}

}  // namespace whoholds::hooks::torch
