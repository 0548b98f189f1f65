// Stops one thread of another process, has it call functions, and lets it go on as if nothing had
// happened.
#pragma once

#include <sys/user.h>

#include <csignal>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/attach/linux/target_memory.h"

namespace whoholds::cli {

// While one exists this process holds its own signals, since ending now would crash the other.
class BorrowedThread {
 public:
  BorrowedThread(const Target& target, const TargetMemory& memory, pid_t thread);
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;
  ~BorrowedThread();

  // NotFound if the thread has ended, PermissionDenied if it may not be traced.
  absl::Status Stop();
  const user_regs_struct& registers() const { return saved_; }

  // `system_call` is the address of any such instruction: calls return to it, and so are seen to
  // end without a signal or a change to the code.
  absl::Status PrepareCalls(uint64_t system_call);
  // Until this is called, the thread's own stack is used.
  void UseStack(uint64_t top) { stack_ = top; }
  void UseOwnStack();
  absl::StatusOr<uint64_t> Call(uint64_t function, std::vector<uint64_t> arguments);

 private:
  // Resumes the thread, and returns its status at the next stop; -1 if it has ended.
  int Resume(int request, int signal = 0);
  void Restore();

  const Target& target_;
  const TargetMemory& memory_;
  pid_t thread_;
  sigset_t own_mask_{};
  bool is_stopped_ = false;
  bool is_changed_ = false;
  bool owes_stop_ = false;
  user_regs_struct saved_{};
  std::vector<char> saved_vectors_;
  uint64_t saved_mask_ = 0;
  uint64_t system_call_ = 0;
  uint64_t stack_ = 0;
};

}  // namespace whoholds::cli
