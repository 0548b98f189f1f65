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
  // Its integers of 1 to 7 bits take a byte each.
  // clang-format off
  constexpr std::array kTypes = {
      kU8, kI8, kI16, kI32, kI64, kF16, kF32, kF64, kC32, kC64, kC128, kBool,
      kQI8, kQU8, kQI32, kBF16, kQU4x2, kQU2x4, kBits8, kBits8, kBits8, kBits8, kBits16,
      kF8E5M2, kF8E4M3, kF8E5M2Fnuz, kF8E4M3Fnuz, kU16, kU32, kU64,
      kU8, kU8, kU8, kU8, kU8, kU8, kU8, kI8, kI8, kI8, kI8, kI8, kI8, kI8,
      kF8E8M0, kF4x2, kBC32, kF8E5M3};
  // clang-format on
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
  // These two count values, of which several share a byte.
  if (tensor.type == DType::kQU4x2 || tensor.type == DType::kQU2x4) {
    if (elements != tensor.elements || tensor.storage_size == 0) return std::nullopt;
    return Tensor{.storage_address = tensor.storage_address,
                  .storage_size = tensor.storage_size,
                  .address = tensor.storage_address,
                  .elements = tensor.storage_size,
                  .type = tensor.type,
                  .on_host = tensor.on_host};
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
    if ((i == 0 || address % kSmallestPage == 0) && !platform::IsReadable(address)) break;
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
