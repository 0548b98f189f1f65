// The few structures and numbers of the driver and of CUPTI that the hooks read. No build needs
// NVIDIA's headers; a test holds these against them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace whoholds::hooks::cuda::abi {

inline constexpr int kOutOfMemory = 2;
inline constexpr int kDeinitialized = 4;
inline constexpr int kStubLibrary = 34;
inline constexpr int kCaptureUnmatched = 903;
inline constexpr int kCaptureWrongThread = 908;

inline constexpr uint64_t kPerThreadStream = 2;
inline constexpr uint64_t kPerThreadLookup = 2;
inline constexpr uint64_t kLastSpecialStream = 2;
inline constexpr int kManaged = 2;        // An allocation's type.
inline constexpr int kReservedNow = 5;    // An attribute of a pool.
inline constexpr int kIsIntegrated = 18;  // An attribute of a device.
inline constexpr uint32_t kLayeredArray = 0x01 | 0x04;
inline constexpr uint32_t kUnbackedArray = 0x40 | 0x80;

enum LocationType : int {
  kAnywhere = 0,  // For managed memory.
  kOnDevice = 1,
  kOnHost = 2,
  kOnHostNode = 3,
  kOnCurrentHostNode = 4,
  kOnPartOfDevice = 6,  // The device is in the low byte of the id.
};

struct Location {
  LocationType type;
  int id;
};

// How the properties of an allocation and those of a pool both begin.
struct Properties {
  int type;
  int handle_types;
  Location location;
};

struct Array2d {
  size_t width, height;
  int format;
  uint32_t channels;
};

struct Array3d {
  size_t width, height, depth;
  int format;
  uint32_t channels, flags;
};

enum MemoryType : int { kHostMemory = 1, kDeviceMemory, kArrayMemory, kUnifiedMemory };

struct Side2d {
  size_t x, y;
  MemoryType type;
  uint64_t host, device, array;
  size_t pitch;
};
struct Copy2d {
  Side2d from, to;
  size_t width, height;
};

// A copy between peers has a context in place of the reserved word.
struct Side3d {
  size_t x, y, z, level;
  MemoryType type;
  uint64_t host, device, array, reserved;
  size_t pitch, height;
};
struct Copy3d {
  Side3d from, to;
  size_t width, height, depth;
};

// Everything in it counts elements, which are bytes unless an array takes part.
struct BatchSide {
  static constexpr int kArray = 2;
  int type;
  uint64_t base;
  size_t row_or_x, rows_or_y, z;
};
struct BatchCopy {
  BatchSide from, to;
  size_t width, height, depth;
  int order;
  uint32_t flags;
};

struct Decompression {
  size_t from_size, to_size;
  uint64_t actual_size, from, to;
  int rest[6];
};

enum NodeType : int {
  kKernelNode = 0,
  kCopyNode = 1,
  kFillNode = 2,
  kHostNode = 3,
  kChildNode = 4,
  kEmptyNode = 5,
  kLastWaitNode = 9,  // From the empty one on, they wait for events and semaphores, or signal them.
  kAllocationNode = 10,
  kFreeNode = 11,
  kFlagNode = 12,  // Writes or awaits single words.
  kConditionalNode = 13,
  kBatchCopyNode = 14,
};

struct KernelNode {
  static constexpr uint64_t kBuffer = 1, kBufferSize = 2;  // Keys in `extra`.
  uint64_t function;
  uint32_t grid_and_block[6];
  uint32_t shared_bytes;
  const char* const* parameters;
  const uint64_t* extra;
  uint64_t kernel, context;
};

struct FillNode {
  uint64_t to;
  size_t pitch;
  uint32_t value, element_size;
  size_t width, height;
};

struct AllocationNode {
  uint64_t pool_and_access[13];
  size_t size;
  uint64_t address;
};

struct ConditionalNode {
  uint64_t handle;
  int type;
  uint32_t count;
  const uint64_t* bodies;
};

struct BatchCopyNode {
  size_t count;
  const uint64_t *to, *from, *sizes;
};

struct AnyNode {
  NodeType type;
  int reserved[3];
  union {
    uint64_t words[30];
    ConditionalNode conditional;
    BatchCopyNode batch;
  };
};

inline constexpr int kDriverDomain = 1;
inline constexpr int kStateDomain = 6;
inline constexpr uint32_t kFatalError = 1;
inline constexpr int kSubscriberExists = 39;

struct CallbackData {
  int is_exit;
  const char* name;
  const char* parameters;
  const int* result;
  const char* symbol;
  uint64_t context;
};

}  // namespace whoholds::hooks::cuda::abi
