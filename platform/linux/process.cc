#include "platform/process.h"

#include <sys/utsname.h>

#include <climits>
#include <ctime>

#include "platform/linux/x86_64/syscall.h"

namespace whoholds::platform {

Nanoseconds Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (now.tv_sec * kSecond) + now.tv_nsec;
}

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
