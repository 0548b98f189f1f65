// What a file's first bytes say: its format and, for safetensors and GGUF, where each tensor lies.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "platform/range.h"

namespace whoholds::tracker {

struct CheckpointHeader {
  struct Tensor {
    Range range;        // Offsets in the file.
    std::string label;  // "layers.0.qkv bf16[12288, 4096]"
  };

  std::string format;  // Empty if unknown.
  bool compressed = false;
  std::vector<Tensor> tensors;  // In the file's order; empty if the header is not sound.
};

// Returns how many bytes it could read at the offset.
using ReadAtOffset = absl::FunctionRef<size_t(uint64_t offset, std::span<char> out)>;

CheckpointHeader ReadCheckpointHeader(std::string_view path, uint64_t file_size, ReadAtOffset read);

}  // namespace whoholds::tracker
