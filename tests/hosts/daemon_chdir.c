// Changes directory, then daemonises with two forks; the daemon works on after the first process
// has exited. Its directory must stay empty, and it must not be killed or waited for.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void allocate(void) {
  for (int i = 0; i < 2000; i++) {
    void* volatile block = malloc((2 << 20) + i);
    free(block);
  }
}

int main(void) {
  char name[] = "home.XXXXXX", byte;
  int gone[2], entries = 0;
  if (!mkdtemp(name) || chdir(name) || pipe(gone)) return 1;
  allocate();
  if (fork()) return 0;
  setsid();
  if (fork()) exit(0);
  close(gone[1]);
  int report = dup(1), null = open("/dev/null", O_RDWR);
  for (int fd = 0; fd < 3; fd++) dup2(null, fd);
  umask(0777);
  while (read(gone[0], &byte, 1) > 0) {
  }  // Ends when both ancestors have exited.
  usleep(200000);
  allocate();
  DIR* here = opendir(".");
  while (here && readdir(here)) entries++;
  int removed = chdir("..") == 0 && rmdir(name) == 0;
  dprintf(report, "daemon: stray files %d, directory removed %d\n", entries - 2, removed);
  return 0;
}
