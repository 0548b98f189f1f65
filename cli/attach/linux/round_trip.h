// The code that a borrowed thread runs. It takes the thread out of the program and back again with
// no help, so the command may die at any moment. While it lives, the command stops the thread half
// way and has it call functions. Each processor's folder has its own.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "platform/linux/traced_thread.h"
#include "platform/range.h"

// Labels in that code. NOLINTNEXTLINE(*-c-arrays)
extern "C" const char whoholds_trip[], whoholds_trip_call[], whoholds_trip_half_way[],
    whoholds_trip_nearly_back[], whoholds_trip_end[];

namespace whoholds::cli {

struct RoundTrip {
  // The thread maps this much, since its own stack may be tiny. What it saves goes first, the
  // command's data next, and its new stack last.
  static constexpr uint64_t kRoomSize = 576 * kKiB;
  static constexpr uint64_t kDataOffset = 64 * kKiB;

  // The same bytes for every thread and at any address, so they may be written again at any time.
  static std::string_view Code() { return {whoholds_trip, OffsetOf(whoholds_trip_end)}; }

  uint64_t start = 0;  // Of the code, in the other process.

  // From here it calls a function, and comes back to half way.
  uint64_t call() const { return start + OffsetOf(whoholds_trip_call); }
  // Just after a system call, with the room mapped.
  uint64_t half_way() const { return start + OffsetOf(whoholds_trip_half_way); }
  // Just after another, with the room gone.
  uint64_t nearly_back() const { return start + OffsetOf(whoholds_trip_nearly_back); }

 private:
  static uint64_t OffsetOf(const char* label) {
    return reinterpret_cast<uint64_t>(label) - reinterpret_cast<uint64_t>(whoholds_trip);
  }
};

// One thread's trip.
struct Itinerary {
  user_regs_struct departure{};
  // What it needs to go back by itself. This belongs on its own stack.
  uint64_t way_back_at = 0;
  std::string way_back;

  // What the command gives it once it is nearly back.
  user_regs_struct homecoming{};
  bool has_more_to_do =
      false;            // Those take it only as far as nearly back, with signals still held.
  std::string vectors;  // As NT_PRFPREG has them, unless the code restores them.
};

// Empty if the thread's registers cannot be read.
std::optional<Itinerary> PlanTrip(RoundTrip trip, pid_t thread, const platform::ThreadStop& stop,
                                  uint64_t signal_mask, uint64_t errno_location);

// These take the registers that it had at half way.
uint64_t RoomOf(const user_regs_struct& registers);
uint64_t ResultOf(const user_regs_struct& registers);
// With these it goes on as if it had been in no system call.
user_regs_struct Resumable(user_regs_struct registers);
user_regs_struct ReadyToCall(RoundTrip trip, user_regs_struct registers, uint64_t function,
                             const std::array<uint64_t, 6>& arguments);

}  // namespace whoholds::cli
