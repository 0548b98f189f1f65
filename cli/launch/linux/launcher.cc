#include "cli/launch/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "cli/files.h"
#include "cli/launch/linux/group_witness.h"
#include "cli/launch/linux/preloading.h"
#include "cli/launch/live_run.h"
#include "cli/linux/descriptors.h"
#include "cli/messages.h"

namespace whoholds::cli {
namespace {

sigset_t AllSignals() {
  sigset_t set;
  sigfillset(&set);
  return set;
}

// Takes the signal's default action. Returns if that is to stop, once the launcher is continued.
void Suffer(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  std::signal(number, SIG_DFL);
  raise(number);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

bool IsJobControlStop(int number) {
  return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The launcher's environment, as a shell would have passed it to `program`.
std::vector<std::string> EnvironmentFor(const std::string& program) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string& text = environment.emplace_back(*entry);
    // Shells set "_" to the path of the program that they start.
    std::error_code ignored;
    if (text.starts_with("_=") &&
        std::filesystem::equivalent(text.substr(2), "/proc/self/exe", ignored)) {
      text = "_=" + program;
    }
  }
  return environment;
}

// Returns only on failure, with the errno.
int Exec(Launch launch, std::string_view folder) {
  launch.options.output = folder;
  if (launch.options.live) LiveRun::LeaveTerminal(folder);
  std::vector<std::string> command = launch.command;
  std::vector<std::string> environment = EnvironmentFor(launch.path);
  if (!launch.library.empty()) AddShim(launch.library, launch.options, environment);
  execve(launch.path.c_str(), Pointers(command).data(), Pointers(environment).data());
  const int error = errno;
  // As in a shell, a text file without "#!" is a shell script.
  if (error == ENOEXEC && !absl::StrContains(ReadFile(launch.path, 80).value_or(""), '\0')) {
    command.front() = launch.path;
    command.insert(command.begin(), "/bin/sh");
    execve("/bin/sh", Pointers(command).data(), Pointers(environment).data());
  }
  return error;
}

class ForkLauncher final : public Launcher {
 public:
  ~ForkLauncher() override;

  absl::Status Prepare(const Launch& launch) override;
  Pid pid() const override { return pid_; }
  absl::Status Start(const std::string& folder, std::string& obstacle) override;
  analysis::Exit Wait(const std::function<std::chrono::nanoseconds()>& chore) override;

 private:
  void Forward(const siginfo_t& signal);

  std::string path_;
  pid_t pid_ = -1;
  int socket_ = -1;
  sigset_t inherited_mask_{};
  std::optional<GroupWitness> witness_;
};

ForkLauncher::~ForkLauncher() {
  // A process that is still waiting for Start ends when its socket does.
  if (socket_ >= 0) close(socket_);
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

absl::Status ForkLauncher::Prepare(const Launch& launch) {
  path_ = launch.path;
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError(errno, "cannot create a socket pair");
  }
  const sigset_t all = AllSignals();
  sigprocmask(SIG_SETMASK, &all, &inherited_mask_);
  // While SIGCHLD is ignored the kernel discards exit statuses.
  const sighandler_t inherited_on_child = std::signal(SIGCHLD, SIG_DFL);

  pid_ = fork();
  const int fork_error = errno;
  if (pid_ == 0) {
    close(ends[0]);
    std::array<char, 2 * PATH_MAX> folder;
    const ssize_t size = TEMP_FAILURE_RETRY(recv(ends[1], folder.data(), folder.size(), 0));
    if (size > 0) {
      std::signal(SIGCHLD, inherited_on_child);
      sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
      const int error = Exec(launch, std::string_view(folder.data(), size));
      send(ends[1], &error, sizeof error, MSG_NOSIGNAL);
    }
    _exit(1);
  }
  close(ends[1]);
  socket_ = ends[0];
  if (pid_ < 0) return SystemError(fork_error, "cannot create a process");

  CloseDescriptorsExcept({socket_, STDERR_FILENO});
  // A closed standard descriptor would be reused for a file, and messages would land in it.
  for (int fd = open("/dev/null", O_RDWR); fd >= 0; fd = open("/dev/null", O_RDWR)) {
    if (fd > STDERR_FILENO) {
      close(fd);
      break;
    }
  }
  witness_.emplace();
  return absl::OkStatus();
}

absl::Status ForkLauncher::Start(const std::string& folder, std::string& /*obstacle*/) {
  send(socket_, folder.data(), folder.size(), MSG_NOSIGNAL);
  // A successful exec closes the other end.
  int error = 0;
  if (TEMP_FAILURE_RETRY(recv(socket_, &error, sizeof error, 0)) != sizeof error) {
    return absl::OkStatus();
  }
  if (error != ENOENT) return SystemError(error, "cannot run " + path_);
  const std::string interpreter = InterpreterOf(path_);
  return absl::FailedPreconditionError("cannot run " + path_ + ": its interpreter " +
                                       (interpreter.empty() ? "" : interpreter + " ") +
                                       "is missing");
}

void ForkLauncher::Forward(const siginfo_t& signal) {
  if (witness_ && witness_->WasSentToGroup(signal) && getpgid(pid_) == getpgrp()) return;
  if (signal.si_code == SI_QUEUE) {
    sigqueue(pid_, signal.si_signo, signal.si_value);
  } else {
    kill(pid_, signal.si_signo);
  }
}

analysis::Exit ForkLauncher::Wait(const std::function<std::chrono::nanoseconds()>& chore) {
  const sigset_t all = AllSignals();
  int status = 0;
  int stopped_by = 0;
  bool asked_to_stop = false;
  using Clock = std::chrono::steady_clock;
  // A program that ends at once is not worth polling.
  Clock::time_point next_chore = Clock::now() + std::chrono::milliseconds(10);
  while (true) {
    if (Clock::now() >= next_chore) {
      const std::chrono::nanoseconds wait = chore();
      next_chore = Clock::now() + wait;
    }
    const timespec until_chore = absl::ToTimespec(
        std::max(absl::FromChrono(next_chore - Clock::now()), absl::ZeroDuration()));
    siginfo_t signal;
    if (sigtimedwait(&all, &signal, &until_chore) < 0) continue;
    // From a chore's write, and not for the program.
    if (signal.si_code == SI_USER && signal.si_pid == getpid()) continue;
    if (signal.si_signo != SIGCHLD) {
      Forward(signal);
      if (IsJobControlStop(signal.si_signo)) asked_to_stop = true;
      if (signal.si_signo == SIGCONT) asked_to_stop = false;
    }
    if (waitpid(pid_, &status, WNOHANG | WUNTRACED | WCONTINUED) == pid_) {
      if (WIFEXITED(status) || WIFSIGNALED(status)) break;
      stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    }
    // The shell waits for the launcher, so the job counts as stopped only once that is. But whoever
    // stopped the program alone will continue it alone, and would leave the launcher stopped.
    const bool at_terminal = IsJobControlStop(stopped_by) && tcgetpgrp(STDERR_FILENO) == getpgrp();
    if (stopped_by != 0 && (asked_to_stop || at_terminal)) {
      Suffer(stopped_by);
      stopped_by = 0;
      asked_to_stop = false;
    }
  }
  pid_ = -1;
  if (witness_) witness_->Dismiss();
  if (WIFSIGNALED(status)) witness_.reset();  // No destructor runs in DieBySignal.

  // What is still pending was meant for the program. A later signal does end the launcher, except
  // for the two that stand for a failed write, which is better reported.
  const timespec no_wait{};
  while (sigtimedwait(&all, nullptr, &no_wait) > 0) {
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);

  if (WIFSIGNALED(status)) return {.code = std::nullopt, .signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status), .signal = std::nullopt};
}

}  // namespace

std::unique_ptr<Launcher> Launcher::Create() { return std::make_unique<ForkLauncher>(); }

void DieBySignal(int signal) {
  // Unlike RLIMIT_CORE, this also holds when cores are piped to a collector.
  prctl(PR_SET_DUMPABLE, 0);
  Suffer(signal);
  // The first process of a container cannot signal itself to death.
  _exit(128 + signal);
}

}  // namespace whoholds::cli
