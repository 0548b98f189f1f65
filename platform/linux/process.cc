#include "platform/process.h"

#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <charconv>
#include <climits>
#include <cstring>
#include <ctime>

#include "platform/kernel_files.h"
#include "platform/linux/syscall.h"
#include "platform/page_size.h"

namespace whoholds::platform {
namespace {

Nanoseconds ReadClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return (now.tv_sec * kSecond) + now.tv_nsec;
}

}  // namespace

[[gnu::hot]] Nanoseconds Now() { return ReadClock(CLOCK_MONOTONIC); }
Nanoseconds TimeOfDay() { return ReadClock(CLOCK_REALTIME); }

Nanoseconds ProcessorTime() {
  rusage usage{};
  Syscall(SYS_getrusage, RUSAGE_SELF, &usage);
  return ((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * kSecond) +
         ((usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000);
}

Nanoseconds TimeOfDayAtStart() {
  constexpr int kFieldsAfterName = 20;
  constexpr Nanoseconds kTick = 10 * kMillisecond;
  const std::string stat = ReadKernelFile("/proc/self/stat");
  size_t at = stat.rfind(')');
  for (int i = 0; i < kFieldsAfterName && at != std::string::npos; ++i) at = stat.find(' ', at + 1);
  uint64_t ticks = 0;
  if (at != std::string::npos)
    std::from_chars(stat.data() + at + 1, stat.data() + stat.size(), ticks);
  return TimeOfDay() - ReadClock(CLOCK_BOOTTIME) + ((ticks + 1) * kTick);
}

std::array<uint64_t, 2> RandomSeed() {
  std::array<uint64_t, 2> seed{};
  std::memcpy(seed.data(), reinterpret_cast<const void*>(getauxval(AT_RANDOM)), sizeof seed);
  return seed;
}

uint64_t AskPageSize() { return getauxval(AT_PAGESZ); }

int64_t ProcessId() { return Syscall(SYS_getpid); }
int64_t ParentProcessId() { return Syscall(SYS_getppid); }
int64_t ThreadId() { return Syscall(SYS_gettid); }

std::string HostName() {
  utsname names{};
  Syscall(SYS_uname, &names);
  return names.nodename;
}

std::string WorkingDirectory() {
  std::string path(PATH_MAX, '\0');
  const int64_t length = Syscall(SYS_getcwd, path.data(), path.size());
  path.resize(length > 0 ? length - 1 : 0);
  return path;
}

void Complain(const std::string& message) {
  const std::string line = "whoholds: " + message + "\n";
  Syscall(SYS_write, 2, line.data(), line.size());
}

}  // namespace whoholds::platform
