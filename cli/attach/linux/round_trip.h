// The code that a borrowed thread runs. It takes the thread out of the program and back again with
// no help, so the command may die at any moment. While it lives, the command stops the thread half
// way and has it call functions.
#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "platform/range.h"

namespace whoholds::cli {

struct RoundTrip {
  // The thread maps this much, since its own stack may be tiny. Its vector registers go first, the
  // command's data next, and its new stack last.
  static constexpr uint64_t kRoomSize = 576 * kKiB;
  static constexpr uint64_t kDataOffset = 64 * kKiB;

  // The same bytes for every thread and at any address, so they may be written again at any time.
  std::string_view code;
  // The rest are offsets into it. From here it calls r15, and puts the result into r15.
  uint64_t call;
  // Just after a system call. The room's address is in r12.
  uint64_t half_way;
  // Just after another. Only the signal mask and the general registers are yet to be restored.
  uint64_t nearly_back;
};
RoundTrip TheRoundTrip();

// Lies on the thread's own stack, in the order in which the code reads it.
struct WayBack {
  uint64_t signal_mask;
  // A handler for one of these signals ends the interrupted call, unless it has `restart_flag`.
  uint64_t interrupting_signals;
  uint64_t restart_flag;
  std::array<uint64_t, 17> registers;
};
WayBack WayBackTo(user_regs_struct registers, uint64_t signal_mask);

// The registers with which the thread sets out. The WayBack belongs at their stack pointer.
user_regs_struct Departure(user_regs_struct registers, uint64_t code, uint64_t errno_location);

}  // namespace whoholds::cli
