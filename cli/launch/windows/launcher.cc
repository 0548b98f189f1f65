#include "cli/launch/launcher.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "cli/launch/windows/command_line.h"
#include "cli/launch/windows/executable.h"
#include "cli/messages.h"
#include "cli/windows/win32.h"
#include "platform/windows/inject.h"

namespace whoholds::cli {
namespace {

// On a busy machine, ThreadTime makes a poll seem dearer than it is.
constexpr std::chrono::milliseconds kLongestWait(200);

// The console tells the program too, and the launcher waits to see what it makes of that.
BOOL WINAPI OnConsoleEvent(DWORD event) {
  // After any other event the system ends a process as soon as this returns, or a few seconds on.
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

HANDLE Inheritable(DWORD stream) {
  HANDLE handle = GetStdHandle(stream);
  SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  return handle;
}

// It also carries the C runtime's descriptors, and how the first window is to be shown.
STARTUPINFOW OwnStartup() {
  STARTUPINFOW startup{};
  GetStartupInfoW(&startup);
  startup.lpReserved = nullptr;
  startup.dwFlags = (startup.dwFlags & STARTF_USESHOWWINDOW) | STARTF_USESTDHANDLES;
  startup.hStdInput = Inheritable(STD_INPUT_HANDLE);
  startup.hStdOutput = Inheritable(STD_OUTPUT_HANDLE);
  startup.hStdError = Inheritable(STD_ERROR_HANDLE);
  return startup;
}

void LetGoOfPipe(DWORD stream, std::FILE* file, const char* mode) {
  HANDLE handle = GetStdHandle(stream);
  if (GetFileType(handle) == FILE_TYPE_PIPE && handle != GetStdHandle(STD_ERROR_HANDLE))
    std::freopen("NUL", mode, file);
}

// The program's children are never in the job, so they are free to make jobs and to outlive it.
void EndWithLauncher(HANDLE job, bool ends) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK |
                                            JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK |
                                            (ends ? JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE : 0);
  SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

// cmd.exe takes off the outer quotes, and must be given the file that was found.
std::wstring BatchLine(const std::wstring& shell, const Launch& launch) {
  const std::wstring arguments = OwnLastWords(launch.command.size() - 1);
  return L"\"" + shell + L"\" /d /s /c \"\"" + ToWide(launch.path) + L"\"" +
         (arguments.empty() ? L"" : L" ") + arguments + L"\"";
}

std::wstring Shell() {
  std::wstring folder(MAX_PATH, L'\0');
  folder.resize(GetSystemDirectoryW(folder.data(), MAX_PATH));
  return folder + L"\\cmd.exe";
}

class InjectingLauncher final : public Launcher {
 public:
  ~InjectingLauncher() override {
    // It is still suspended, and has run nothing.
    if (thread_) TerminateProcess(process_.get(), 1);
  }

  absl::Status Prepare(const Launch& launch) override;
  Pid pid() const override { return pid_; }
  absl::Status Start(const std::string& folder, std::string& obstacle) override;
  analysis::Exit Wait(const std::function<std::chrono::nanoseconds()>& chore) override;

 private:
  // Returns why the program will run unwatched, or "".
  std::string Inject();

  Launch launch_;
  DWORD creation_error_ = 0;
  Pid pid_ = 0;
  Handle process_;
  Handle thread_;
  Handle job_;
};

absl::Status InjectingLauncher::Prepare(const Launch& launch) {
  if (launch.options.native_holders)
    return absl::UnimplementedError("--native-holders is not available on Windows");
  if (launch.options.cuda == recording::CudaMode::kCupti ||
      launch.options.cuda == recording::CudaMode::kBoth)
    return absl::UnimplementedError(
        "--cuda: CUPTI is not available on Windows; use auto, wrappers or off");
  launch_ = launch;
  const bool is_batch = IsBatchFile(launch.path);
  const std::wstring program = is_batch ? Shell() : ToWide(launch.path);
  // The command is the end of our own line. Quoting it anew would change what cmd.exe makes of it.
  std::wstring line = is_batch ? BatchLine(program, launch) : OwnLastWords(launch.command.size());
  STARTUPINFOW startup = OwnStartup();
  PROCESS_INFORMATION created{};
  if (CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, CREATE_SUSPENDED,
                     nullptr, nullptr, &startup, &created) == 0) {
    creation_error_ = GetLastError();  // The program's failure, and so Start's.
    return absl::OkStatus();
  }
  pid_ = static_cast<Pid>(created.dwProcessId);
  process_ = Handle(created.hProcess);
  thread_ = Handle(created.hThread);
  // TerminateProcess is how callers end a program here, and it cannot be passed on.
  job_ = Handle(CreateJobObjectW(nullptr, nullptr));
  EndWithLauncher(job_.get(), true);
  AssignProcessToJobObject(job_.get(), process_.get());
  LetGoOfPipe(STD_INPUT_HANDLE, stdin, "r");
  LetGoOfPipe(STD_OUTPUT_HANDLE, stdout, "w");
  return absl::OkStatus();
}

std::string InjectingLauncher::Inject() {
  const platform::Injection result =
      platform::Inject(process_.get(), thread_.get(), ToWide(launch_.library),
                       recording::EncodeHandoff(launch_.options));
  if (result.problem == nullptr) return "";
  const std::string text = launch_.path + " is not watched: " + result.problem;
  return result.error != 0 ? std::string(WindowsError(result.error, text).message()) : text;
}

absl::Status InjectingLauncher::Start(const std::string& folder, std::string& obstacle) {
  if (!process_) {
    const std::string foreign = DescribeForeignProgram(launch_.path);
    return WindowsError(creation_error_, "cannot run " + launch_.path +
                                             (foreign.empty() ? "" : " (" + foreign + ")"));
  }
  launch_.options.output = std::filesystem::absolute(folder).generic_string();
  if (!launch_.library.empty()) obstacle = Inject();
  if (!obstacle.empty()) LogWarning(obstacle);
  RestoreConsole();
  SetConsoleCtrlHandler(OnConsoleEvent, TRUE);
  if (ResumeThread(thread_.get()) == static_cast<DWORD>(-1)) {
    const DWORD error = GetLastError();
    return WindowsError(error, "cannot start " + launch_.path);
  }
  thread_ = Handle();
  return absl::OkStatus();
}

analysis::Exit InjectingLauncher::Wait(const std::function<std::chrono::nanoseconds()>& chore) {
  // A program that ends at once is not worth polling.
  std::chrono::milliseconds wait(10);
  while (WaitForSingleObject(process_.get(), static_cast<DWORD>(wait.count())) == WAIT_TIMEOUT)
    wait = std::min(kLongestWait, std::chrono::ceil<std::chrono::milliseconds>(chore()));
  DWORD code = 0;
  GetExitCodeProcess(process_.get(), &code);
  EndWithLauncher(job_.get(), false);
  // From here on Ctrl-C ends the launcher.
  SetConsoleCtrlHandler(OnConsoleEvent, FALSE);
  UseUtf8OnConsole();
  return {.code = code, .signal = std::nullopt};
}

}  // namespace

std::unique_ptr<Launcher> Launcher::Create() { return std::make_unique<InjectingLauncher>(); }

// No program dies by a signal here.
void DieBySignal(int signal) { std::_Exit(128 + signal); }

}  // namespace whoholds::cli
