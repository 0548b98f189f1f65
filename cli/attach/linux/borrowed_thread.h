// Stops one thread of another process, has it call functions, and lets it go on as if nothing had
// happened.
#pragma once

#include <sys/user.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "cli/attach/linux/round_trip.h"
#include "cli/attach/linux/target_memory.h"

namespace whoholds::cli {

// While one exists this process holds its own signals. If it is killed, the thread finishes the
// call that it is in, and goes back by itself.
class BorrowedThread {
 public:
  BorrowedThread(const Target& target, const TargetMemory& memory, pid_t thread);
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;
  ~BorrowedThread();

  // NotFound if the thread has ended, PermissionDenied if it may not be traced.
  absl::Status Stop();
  const platform::ThreadStop& stop() const { return stop_; }

  // `spare_code` has room for RoundTrip::Code(), and `errno_location` is libc's function. Returns
  // the address of memory for the calls' data.
  absl::StatusOr<uint64_t> PrepareCalls(uint64_t spare_code, uint64_t errno_location);
  absl::StatusOr<uint64_t> Call(uint64_t function, const std::array<uint64_t, 6>& arguments);

 private:
  // Resumes the thread, and returns why it next stopped; -1 if it has ended.
  int Resume(int request, int signal = 0);
  // Lets it run until it is half way or nearly back, and returns its registers there.
  absl::StatusOr<user_regs_struct> RunOn();
  void Restore();
  void SendHome(Itinerary& plan);

  const Target& target_;
  const TargetMemory& memory_;
  pid_t thread_;
  sigset_t own_mask_{};
  bool is_stopped_ = false;
  bool owes_stop_ = false;
  platform::ThreadStop stop_;
  uint64_t saved_mask_ = 0;
  RoundTrip trip_;
  std::optional<Itinerary> plan_;  // Once the thread has set out.
  std::optional<user_regs_struct> half_way_;
};

}  // namespace whoholds::cli
