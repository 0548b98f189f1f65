// What a scan for pointers found that nothing reaches, and how it names things for the command.
#pragma once

#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

// The shim reads no symbols, so a text in a native snapshot may be a request for a name: fields
// that each begin with kNameMark. They are one of these letters, a module's path, size and time, a
// number, and a text.
inline constexpr char kNameMark = '\x01';
enum class NameKind : char {
  kGlobal = 'G',  // The number is an address in the module's file.
  kFrame = 'F',   // A return address there. The text names the thread.
  kType = 'T',    // The text is a mangled type; for a shared_ptr's control block, see kField.
  kField = 'M',   // The number is an offset in that type, or in what that control block manages.
};

// The groups of one scan follow it. Only the last scan counts.
struct NativeScanRecord {
  static constexpr RecordType kType = RecordType::kFirstOfNative;
  uint32_t id = 0;
  uint8_t certain = 0;  // Every thread stood still, and no block was being moved.
  uint8_t at_end = 0;
  uint16_t reserved = 0;
  ProgramTime time{};
};

// The unreachable blocks from one stack. Tail: the steps round the cycle, the steps from its first
// object to one of the blocks, then the blocks' ids in decimal.
struct NativeGarbageRecord {
  static constexpr RecordType kType = RecordType::kFirstOfNative + 1;
  uint32_t scan = 0;
  StackId stack{};
  uint64_t bytes = 0;
  uint64_t count = 0;
  ProgramTime
      born{};  // The oldest; zero for small blocks, whose figures are shared out by samples.
  uint32_t loop_steps = 0;  // Zero unless a cycle of counted references holds them.
  uint32_t path_steps = 0;
  Memory memory{};
  int8_t device = 0;
  std::array<uint8_t, 6> reserved{};
};
static_assert(sizeof(NativeGarbageRecord) == 48);

}  // namespace whoholds::recording
