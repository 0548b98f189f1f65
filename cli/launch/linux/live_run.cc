#include "cli/launch/live_run.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>

#include "cli/output/output_folder.h"

namespace whoholds::cli {
namespace {

class TopProcess final : public LiveRun {
 public:
  explicit TopProcess(std::filesystem::path folder)
      : folder_(std::move(folder)),
        output_(open((folder_ / kOutputName).c_str(), O_RDONLY | O_CLOEXEC)) {}

  ~TopProcess() override {
    if (viewer_ > 0) {
      kill(viewer_, SIGTERM);
      kill(viewer_, SIGCONT);
      TEMP_FAILURE_RETRY(waitpid(viewer_, nullptr, 0));
    }
    while (ShowSomeOutput()) {
    }
    close(output_);
  }

  void Poll() override {
    if (viewer_ == 0 &&
        !ListRecordings(folder_).value_or(std::vector<std::filesystem::path>()).empty())
      Start();
    if (viewer_ > 0 && waitpid(viewer_, nullptr, WNOHANG) != 0) viewer_ = -1;
    // The launcher has signals to pass on, so it must not be kept here.
    constexpr int kMostPieces = 16;
    for (int i = 0; i < kMostPieces && viewer_ < 0 && ShowSomeOutput(); ++i) {
    }
  }

 private:
  void Start() {
    viewer_ = fork();
    if (viewer_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    const int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    dup2(terminal, STDIN_FILENO);
    dup2(terminal, STDOUT_FILENO);
    execl("/proc/self/exe", "whoholds", "top", folder_.c_str(), nullptr);
    _exit(1);
  }

  bool ShowSomeOutput() const {
    std::array<char, 1 << 16> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t size = read(output_, piece.data(), piece.size());
    return size > 0 && write(STDERR_FILENO, piece.data(), size) == size;
  }

  std::filesystem::path folder_;
  int output_;
  pid_t viewer_ = 0;  // Negative once it has ended.
};

}  // namespace

absl::Status LiveRun::Check() {
  return tcgetpgrp(STDERR_FILENO) == getpgrp()
             ? absl::OkStatus()
             : absl::FailedPreconditionError(
                   "standard error is no terminal, or this job is in the background");
}

void LiveRun::LeaveTerminal(std::string_view folder) {
  const std::string path = std::filesystem::path(folder) / kOutputName;
  const int output =
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
  const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (isatty(stream) != 0) dup2(stream == STDIN_FILENO ? nothing : output, stream);
  }
}

std::unique_ptr<LiveRun> LiveRun::Create(const std::filesystem::path& folder) {
  return std::make_unique<TopProcess>(folder);
}

}  // namespace whoholds::cli
