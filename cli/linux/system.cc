#include "cli/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "cli/messages.h"
#include "platform/process.h"

namespace whoholds::cli {

namespace fs = std::filesystem;

void PrepareStreams() {}

bool OutputIsTerminal() { return isatty(STDOUT_FILENO) != 0; }

void SurviveFileSizeLimit() { std::signal(SIGXFSZ, SIG_IGN); }

absl::StatusOr<fs::path> OwnExecutable() {
  std::error_code error;
  fs::path path = fs::read_symlink("/proc/self/exe", error);
  if (error) return SystemError(error, "cannot read /proc/self/exe; is /proc mounted?");
  return path;
}

std::string HostName() {
  std::string host = platform::HostName();
  std::ranges::replace(host, '/', '_');
  return host;
}

recording::MachineTime MonotonicNow() { return recording::MachineTime(platform::Now()); }

uint64_t ThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (time.tv_sec * platform::kSecond) + time.tv_nsec;
}

std::thread StartThreadWithoutSignals(std::function<void()> work) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const absl::Cleanup restorer = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };
  return std::thread(std::move(work));
}

void* OpenNvmlLibrary() { return dlopen("libnvidia-ml.so.1", RTLD_LAZY); }

void* FindFunction(void* library, const char* name) { return dlsym(library, name); }

absl::StatusOr<int64_t> RunLogged(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  // The user's options could hide the probe's finding.
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("WHOHOLDS_")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError(error, "cannot run " + command[0]);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  if (WIFSIGNALED(status)) return absl::AbortedError(strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status);
}

}  // namespace whoholds::cli
