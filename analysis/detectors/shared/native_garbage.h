// What `native_leak` and `native_cycle` share: the blocks that the last scan for pointers could not
// reach.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/detect.h"
#include "recording/format/native_format.h"

namespace whoholds::analysis {

// The garbage from one stack, in one process.
struct NativePart {
  const Recording* image;
  recording::NativeScanRecord scan;
  recording::NativeGarbageRecord record;
  std::vector<std::string> loop;  // Both end in the name of an object.
  std::vector<std::string> path;
  std::vector<recording::BlockId> blocks;

  StackRef stack() const { return {image, record.stack}; }
};

enum class NativeGarbage : uint8_t { kLost, kInCycle };

// Parts with the same `fault_of` form one finding. `describe` gets the largest, and adds the cause
// and the holders. Leaves out claimed blocks, and claims those of its findings.
std::vector<Finding> FindNativeGarbage(
    Inquiry& inquiry, NativeGarbage wanted, absl::FunctionRef<LineKey(const NativePart&)> fault_of,
    absl::FunctionRef<void(const NativePart&, Finding&)> describe);

// Of the blocks from one stack.
uint64_t BytesInNativeCycles(const Recording& image, recording::StackId stack);

}  // namespace whoholds::analysis
