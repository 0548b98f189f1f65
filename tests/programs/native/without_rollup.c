// Preloaded into the command, it hides smaps_rollup, so that the kernel seems to lack Pss_Anon.
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int open(const char* path, int flags, int mode) {
  if (strstr(path, "/smaps_rollup") == NULL) return syscall(SYS_open, path, flags, mode);
  errno = ENOENT;
  return -1;
}
