#include "preload/command.h"

#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>

#include "hooks/libc/real.h"
#include "platform/linux/syscall.h"

namespace whoholds::preload {

using platform::Syscall;

void* MapAnswer(size_t size) {
  const int64_t pages =
      Syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages >= 0 ? reinterpret_cast<void*>(pages) : nullptr;
}

void UnmapAnswer(void* pages, size_t size) { Syscall(SYS_munmap, pages, size); }

// The library is in lib/ beside bin/, or in the command's own folder. It may have come by a link.
FixedPath FindCommand(const FixedPath& library) {
  std::array<char, PATH_MAX> resolved{};
  FixedPath command;
  if (realpath(library.c_str(), resolved.data()) != nullptr) {
    const std::string_view path = resolved.data();
    for (const char* rest : {"/../bin/whoholds", "/whoholds"}) {
      command.Set({path.substr(0, path.rfind('/')), rest});
      if (access(command.c_str(), X_OK) == 0) return command;
    }
  }
  command.Set({"whoholds"});
  return command;
}

// Its environment is empty, so that no preload watches it.
int RunCommand(const char* const* arguments, int& output) {
  output = static_cast<int>(Syscall(SYS_memfd_create, "whoholds", MFD_CLOEXEC));
  if (output < 0) return -output;
  posix_spawn_file_actions_t actions;
  if (const int error = posix_spawn_file_actions_init(&actions); error != 0) return error;
  int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t child = 0;
  const std::array<char*, 1> environment{};
  if (error == 0) {
    error = hooks::real::posix_spawnp(&child, arguments[0], &actions, nullptr,
                                      const_cast<char* const*>(arguments), environment.data());
  }
  posix_spawn_file_actions_destroy(&actions);
  // The host may reap it first, or ignore its children, so its output alone says how it went.
  while (error == 0 && Syscall(SYS_wait4, child, nullptr, 0, nullptr) == -EINTR) {
  }
  return error;
}

void CloseOutput(int output) { Syscall(SYS_close, output); }

}  // namespace whoholds::preload
