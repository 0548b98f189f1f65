// Tells a signal that was sent to the whole process group from one sent to the launcher alone.
//
// The program shares the launcher's group, so it has already had the first kind (Ctrl-C, `kill %1`,
// timeout), and a second SIGINT would cut its clean-up short. siginfo does not say how a signal was
// addressed, so an idle process in the same group is asked whether it got one too. The kernel
// signals a group's newest members first, so the witness has it before the launcher wakes.
#pragma once

#include <sys/types.h>

#include <csignal>

namespace whoholds::cli {

class GroupWitness {
 public:
  // The signals to ask about must be blocked.
  GroupWitness();
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;
  ~GroupWitness();

  bool WasSentToGroup(const siginfo_t& signal);
  // Ends the process. Only the destructor waits for that.
  void Dismiss();

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace whoholds::cli
