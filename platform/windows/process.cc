#include "platform/process.h"

#include <array>
#include <bit>

#include "platform/file_stamp.h"
#include "platform/fork_pages.h"
#include "platform/page_size.h"
#include "platform/windows/nt.h"
#include "platform/windows/paths.h"

namespace whoholds::platform {

Nanoseconds Now() {
  LARGE_INTEGER ticks;
  LARGE_INTEGER rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return (ticks.QuadPart / rate.QuadPart * kSecond) +
         (ticks.QuadPart % rate.QuadPart * kSecond / rate.QuadPart);
}

Nanoseconds ProcessorTime() {
  FILETIME unused{};
  FILETIME kernel{};
  FILETIME user{};
  GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
  return (std::bit_cast<uint64_t>(kernel) + std::bit_cast<uint64_t>(user)) * 100;
}

Nanoseconds TimeOfDay() {
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  return FromWindowsTime((uint64_t{now.dwHighDateTime} << 32) | now.dwLowDateTime);
}

Nanoseconds TimeOfDayAtStart() {
  constexpr int kProcessTimes = 4;
  std::array<uint64_t, 4> times{};  // KERNEL_USER_TIMES, which begins with it.
  nt::NtQueryInformationProcess(nt::Self(), kProcessTimes, times.data(), sizeof times, nullptr);
  return FromWindowsTime(times[0]);
}

// Only a launcher's processes have others to compare with, and it brings a key.
std::array<uint64_t, 2> RandomSeed() { return {}; }

uint64_t AskPageSize() { return kSmallestPage; }

int64_t ProcessId() { return GetCurrentProcessId(); }
int64_t ThreadId() { return GetCurrentThreadId(); }

int64_t ParentProcessId() {
  std::array<int64_t, 6> basics{};  // PROCESS_BASIC_INFORMATION, which ends in it.
  nt::NtQueryInformationProcess(nt::Self(), 0, basics.data(), sizeof basics, nullptr);
  return basics.back();
}

std::string HostName() {
  const nt::LastErrorKept kept;
  std::array<wchar_t, MAX_COMPUTERNAME_LENGTH + 1> name{};
  auto size = static_cast<DWORD>(name.size());
  return GetComputerNameW(name.data(), &size) != 0 ? ToUtf8(name.data()) : "localhost";
}

std::string WorkingDirectory() {
  // GetCurrentDirectory takes a lock that the host may hold while it calls a hook.
  std::string path = ToDrivePath(nt::FieldAt<nt::Text>(nt::ProcessParameters(), 0x38).view());
  if (path.size() > 3 && path.ends_with('/')) path.pop_back();
  return path;
}

void Complain(const std::string& message) {
  const nt::LastErrorKept kept;
  const std::string line = "whoholds: " + message + "\r\n";
  DWORD written = 0;
  WriteFile(GetStdHandle(STD_ERROR_HANDLE), line.data(), static_cast<DWORD>(line.size()), &written,
            nullptr);
}

// No process is another's fork.
uint32_t CountCopiedPages(int64_t /*child*/, int64_t /*parent*/,
                          std::span<const uint64_t> /*addresses*/) {
  return 0;
}

}  // namespace whoholds::platform
