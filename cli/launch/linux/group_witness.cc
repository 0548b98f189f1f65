#include "cli/launch/linux/group_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>

#include "cli/files.h"
#include "cli/linux/descriptors.h"

namespace whoholds::cli {
namespace {

constexpr int kPatienceMilliseconds = 2000;

// Under the launcher's name, `pkill whoholds` would reach both and look like a signal to the group.
void Rename() {
  constexpr const char* kName = "signal-witness";
  prctl(PR_SET_NAME, kName);
  const size_t room = ReadFile("/proc/self/cmdline").value_or("").size();
  if (room > 0) std::strncpy(program_invocation_name, kName, room - 1);
}

// Answers each signal number with whether that signal is pending, and takes it if so.
[[noreturn]] void Testify(int socket) {
  CloseDescriptorsExcept({socket});
  Rename();
  int number = 0;
  while (TEMP_FAILURE_RETRY(recv(socket, &number, sizeof number, 0)) == sizeof number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    const timespec no_wait{};
    const bool pending = sigtimedwait(&set, nullptr, &no_wait) == number;
    send(socket, &pending, sizeof pending, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

GroupWitness::GroupWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  pid_ = fork();
  if (pid_ == 0) Testify(ends[1]);
  close(ends[1]);
  socket_ = ends[0];
  if (pid_ < 0) Dismiss();
}

GroupWitness::~GroupWitness() {
  Dismiss();
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

bool GroupWitness::WasSentToGroup(const siginfo_t& signal) {
  const int number = signal.si_signo;
  bool pending = false;
  pollfd answer{socket_, POLLIN, 0};
  if (socket_ >= 0 && send(socket_, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
      poll(&answer, 1, kPatienceMilliseconds) == 1 &&
      recv(socket_, &pending, sizeof pending, 0) == sizeof pending) {
    return pending;
  }
  // Without a witness, at least the terminal's signals can be recognised.
  Dismiss();
  return signal.si_code == SI_KERNEL &&
         (number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH);
}

void GroupWitness::Dismiss() {
  if (socket_ < 0) return;
  close(socket_);
  socket_ = -1;
  if (pid_ > 0) kill(pid_, SIGKILL);
}

}  // namespace whoholds::cli
