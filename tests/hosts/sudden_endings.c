// Children end by _exit, quick_exit, abort and signals with output still buffered; the parent then
// kills itself. Buffers must stay unflushed, and the caller must see a signal, not status 137.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void end(int way) {
  char* volatile block = malloc(8 << 20);
  memset(block, 1, 8 << 20);
  printf("never flushed");
  switch (way) {
    case 0:
      _exit(42);
    case 1:
      quick_exit(43);
    case 2:
      abort();
    case 3:
      raise(SIGSEGV);
      break;
    case 4:
      raise(SIGTERM);
      break;
    default:
      kill(getpid(), SIGKILL);
  }
  _exit(1);
}

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  for (int way = 0; way < 6; way++) {
    int status;
    if (fork() == 0) end(way);
    wait(&status);
    if (WIFEXITED(status))
      printf("way %d: status %d\n", way, WEXITSTATUS(status));
    else
      printf("way %d: signal %d\n", way, WTERMSIG(status));
    fflush(stdout);
  }
  end(5);
}
