#include "cli/system.h"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>
#include <cwchar>

#include "cli/launch/program.h"
#include "cli/launch/windows/command_line.h"
#include "cli/windows/win32.h"
#include "platform/process.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestPath = 32768;

// The user's options could hide a probe's finding.
std::wstring EnvironmentWithoutOptions() {
  std::wstring block;
  wchar_t* all = GetEnvironmentStringsW();
  for (const wchar_t* entry = all; entry != nullptr && *entry != 0;
       entry += std::wcslen(entry) + 1) {
    if (_wcsnicmp(entry, L"WHOHOLDS_", 9) != 0) block.append(entry).push_back(0);
  }
  FreeEnvironmentStringsW(all);
  return block + L'\0';
}

Handle OpenForChild(const wchar_t* path, DWORD access, DWORD disposition) {
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  return Handle(CreateFileW(path, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                            &inherited, disposition, 0, nullptr));
}

}  // namespace

void PrepareStreams() {
  _setmode(_fileno(stdout), _O_BINARY);
  UseUtf8OnConsole();
  std::atexit([] {
    std::fflush(stdout);
    RestoreConsole();
  });
}

// _isatty is true of NUL too.
bool OutputIsTerminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), &mode) != 0;
}

void SurviveFileSizeLimit() {}

absl::StatusOr<fs::path> OwnExecutable() {
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(nullptr, path.data(), static_cast<DWORD>(path.size())));
  if (path.empty()) return WindowsError(GetLastError(), "cannot find whoholds.exe");
  return fs::path(path);
}

std::string HostName() { return platform::HostName(); }

recording::MachineTime MonotonicNow() { return recording::MachineTime(platform::Now()); }

// A thread's own time moves in steps of 15 ms, longer than what is measured with it.
uint64_t ThreadTime() { return platform::Now(); }

std::thread StartThreadWithoutSignals(std::function<void()> work) {
  return std::thread(std::move(work));
}

// Never from the working directory or PATH. Older drivers keep it in a folder of their own.
void* OpenNvmlLibrary() {
  if (HMODULE library = LoadLibraryExW(L"nvml.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS))
    return library;
  const std::wstring programs = VariableOf(L"ProgramW6432");
  if (programs.empty()) return nullptr;
  return LoadLibraryExW((programs + L"\\NVIDIA Corporation\\NVSMI\\nvml.dll").c_str(), nullptr,
                        LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void* FindFunction(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

absl::StatusOr<int64_t> RunLogged(std::vector<std::string> command, const fs::path& log) {
  const absl::StatusOr<std::string> program = FindProgram(command.front());
  if (!program.ok()) return program.status();
  command.front() = *program;
  const Handle input = OpenForChild(L"NUL", GENERIC_READ, OPEN_EXISTING);
  const Handle output = OpenForChild(log.c_str(), GENERIC_WRITE, CREATE_ALWAYS);
  if (!output) return WindowsError(GetLastError(), "cannot write " + log.string());
  STARTUPINFOW startup{.cb = sizeof startup,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = input.get(),
                       .hStdOutput = output.get(),
                       .hStdError = output.get()};
  PROCESS_INFORMATION started{};
  if (CreateProcessW(ToWide(*program).c_str(), JoinWords(command).data(), nullptr, nullptr, TRUE,
                     CREATE_UNICODE_ENVIRONMENT, EnvironmentWithoutOptions().data(), nullptr,
                     &startup, &started) == 0) {
    return WindowsError(GetLastError(), "cannot run " + *program);
  }
  const Handle process(started.hProcess);
  const Handle thread(started.hThread);
  WaitForSingleObject(process.get(), INFINITE);
  DWORD status = 0;
  GetExitCodeProcess(process.get(), &status);
  return int64_t{status};
}

}  // namespace whoholds::cli
