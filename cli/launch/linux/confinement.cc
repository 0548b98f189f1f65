#include "cli/launch/linux/confinement.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace whoholds::cli {

// An inherited filter cannot be read, so a child tries the calls.
bool FilterWouldKillShim() {
  if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER) return false;
  // While SIGCHLD is ignored the kernel discards exit statuses.
  const sighandler_t inherited = std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0);
    unsigned char resident = 0;
    mincore(nullptr, 0, &resident);
    _exit(0);
  }
  int status = 0;
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  std::signal(SIGCHLD, inherited);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}

}  // namespace whoholds::cli
