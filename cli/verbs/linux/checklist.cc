#include "cli/verbs/checklist.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "platform/confinement.h"
#include "platform/memory.h"

namespace whoholds::cli {
namespace {

void CheckPagemap(Checklist& list) {
  if (!platform::CanTellPages()) {
    Checklist::Note(
        "pagemap", "there is none, as under gVisor, so residency is known only for whole mappings");
    return;
  }
  // The stack is resident for certain.
  uint64_t entry = 0;
  const uintptr_t page =
      reinterpret_cast<uintptr_t>(&entry) / static_cast<uintptr_t>(getpagesize());
  const int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  const bool read =
      fd >= 0 && pread(fd, &entry, sizeof entry, static_cast<off_t>(page * sizeof entry)) >= 0;
  const std::string fault = read ? "it shows a resident page as absent" : std::strerror(errno);
  if (fd >= 0) close(fd);
  if (entry >> 63U != 0) {
    Checklist::Pass("pagemap", "resident pages can be told from address space");
  } else {
    list.Fail("pagemap", "/proc/self/pagemap: " + fault,
              "mount /proc, and use a kernel with CONFIG_PROC_PAGE_MONITOR");
  }
}

void CheckSafeReads(Checklist& list) {
  int original = 1;
  int copy = 0;
  const iovec from{&original, sizeof original};
  const iovec to{&copy, sizeof copy};
  if (process_vm_writev(getpid(), &from, 1, &to, 1, 0) == sizeof copy &&
      process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof copy && copy == original) {
    Checklist::Pass("process_vm_writev", "bytes can be compared without the risk of a fault");
  } else if (errno == ENOSYS && access("/proc/self/mem", R_OK) == 0) {
    Checklist::Note("process_vm_writev", "there is none, so bytes are read through /proc/self/mem");
  } else {
    list.Fail("process_vm_writev", std::strerror(errno),
              "allow it and process_vm_readv in the seccomp profile; with Docker, add --cap-add "
              "SYS_PTRACE");
  }
}

}  // namespace

const char* const kUsualPython = "python3";

std::string DescribeSystem() {
  utsname system{};
  uname(&system);
  return absl::StrFormat("%s %s, %s", system.sysname, system.release, system.machine);
}

void CheckSystem(Checklist& list) {
  if (!platform::VetFilters()) {
    list.Fail("seccomp", std::string(platform::kConfinedText),
              "let the filter fail such calls with an error, as Docker's default does");
    return;
  }
  CheckPagemap(list);
  CheckSafeReads(list);
}

bool HasNvidiaDriver() {
  return access("/proc/driver/nvidia/version", F_OK) == 0 || access("/dev/nvidiactl", F_OK) == 0;
}

}  // namespace whoholds::cli
