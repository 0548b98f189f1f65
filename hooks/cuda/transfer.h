// A copy of a box of bytes, which is what each of the driver's many forms of copy comes down to.
#pragma once

#include <cstdint>

#include "hooks/cuda/abi.h"
#include "tracker/device/devices.h"

namespace whoholds::hooks::cuda {

struct Transfer {
  struct Side {
    uint64_t address = 0;  // Of the box's first byte.
    uint64_t pitch = 0;
    uint64_t layer = 0;  // Bytes from one to the next.
  };

  Side to;
  Side from;
  uint64_t width = 0;
  uint64_t height = 1;
  uint64_t depth = 1;

  uint64_t Bytes() const { return width * height * depth; }
  uint64_t SpanOf(const Side& side) const {
    return Bytes() == 0 ? 0 : ((depth - 1) * side.layer) + ((height - 1) * side.pitch) + width;
  }
};

Transfer ToTransfer(const abi::Copy3d& copy, const tracker::Devices& devices);

}  // namespace whoholds::hooks::cuda
