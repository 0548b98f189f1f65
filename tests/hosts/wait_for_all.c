// Reaps children until none is left, having also asked to adopt orphans.
// Any extra child would be counted, or waited for without end.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (int i = 1; i <= 5; i++)
    if (fork() == 0) {
      void* volatile block = malloc(8 << 20);
      free(block);
      exit(i);
    }
  int count = 0, sum = 0, status;
  while (waitpid(-1, &status, __WALL) > 0) count++, sum += WEXITSTATUS(status);
  printf("reaped %d, sum of statuses %d, none left %d\n", count, sum, errno == ECHILD);
  return count != 5;
}
