#include "cli/launch/live_run.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string>

#include "absl/time/clock.h"
#include "cli/linux/descriptors.h"
#include "cli/messages.h"
#include "cli/output/output_folder.h"

namespace whoholds::cli {
namespace {

// The program gets a pipe. A file would be emptied whenever it opened /dev/stderr.
constexpr std::string_view kPipeName = "whoholds-output.pipe";

// False at the end of the input. What cannot be written is dropped, so that nobody is held up.
bool CopySome(int from, int to) {
  std::array<char, 1 << 16> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t size = TEMP_FAILURE_RETRY(read(from, piece.data(), piece.size()));
  for (ssize_t done = 0, step = 0; done < size && step >= 0; done += step)
    step = TEMP_FAILURE_RETRY(write(to, piece.data() + done, size - done));
  return size > 0;
}

// It has all signals blocked, and lives as long as anybody has the pipe: a daemon, or a program
// whose launcher was killed.
[[noreturn]] void KeepOutput(const std::filesystem::path& pipe, int file) {
  CloseDescriptorsExcept({file});
  const int input = open(pipe.c_str(), O_RDONLY);
  unlink(pipe.c_str());
  while (CopySome(input, file)) {
  }
  _exit(0);
}

class TopProcess final : public LiveRun {
 public:
  TopProcess(std::filesystem::path folder, pid_t keeper)
      : folder_(std::move(folder)),
        output_(open((folder_ / kOutputName).c_str(), O_RDONLY | O_CLOEXEC)),
        keeper_(keeper) {}

  ~TopProcess() override {
    CloseView();
    // In case the program never started, and the keeper still waits for it.
    close(open((folder_ / kPipeName).c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    constexpr int kMostWaits = 100;
    for (int i = 0; i < kMostWaits && waitpid(keeper_, nullptr, WNOHANG) == 0; ++i)
      absl::SleepFor(absl::Milliseconds(10));
    // A daemon may write without end.
    std::error_code ignored;
    const uint64_t end = std::filesystem::file_size(folder_ / kOutputName, ignored);
    while (static_cast<uint64_t>(lseek(output_, 0, SEEK_CUR)) < end &&
           CopySome(output_, STDERR_FILENO)) {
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
    for (int i = 0; i < kMostPieces && viewer_ < 0 && CopySome(output_, STDERR_FILENO); ++i) {
    }
  }

  void CloseView() override {
    if (viewer_ <= 0) return;
    kill(viewer_, SIGTERM);
    kill(viewer_, SIGCONT);
    TEMP_FAILURE_RETRY(waitpid(viewer_, nullptr, 0));
    viewer_ = -1;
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

  std::filesystem::path folder_;
  int output_;
  pid_t keeper_;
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
  const int output =
      open((std::filesystem::path(folder) / kPipeName).c_str(), O_WRONLY | O_CLOEXEC);
  if (output < 0) return;
  const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (isatty(stream) != 0) dup2(stream == STDIN_FILENO ? nothing : output, stream);
  }
}

absl::StatusOr<std::unique_ptr<LiveRun>> LiveRun::Create(const std::filesystem::path& folder) {
  const std::filesystem::path pipe = folder / kPipeName;
  unlink(pipe.c_str());
  const int file =
      open((folder / kOutputName).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const pid_t keeper = file >= 0 && mkfifo(pipe.c_str(), 0600) == 0 ? fork() : -1;
  if (keeper == 0) KeepOutput(pipe, file);
  const int error = errno;
  close(file);
  if (keeper > 0) return std::make_unique<TopProcess>(folder, keeper);
  unlink(pipe.c_str());
  return SystemError(error, "cannot keep the program's output in " + folder.string());
}

}  // namespace whoholds::cli
