// Prints what a process inherits: signal actions and mask, descriptors, environment and umask.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char** argv) {
  sigset_t blocked;
  sigprocmask(SIG_SETMASK, NULL, &blocked);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (!sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL) {
      printf("not default %d\n", number);
    }
    if (sigismember(&blocked, number) == 1) printf("blocked %d\n", number);
  }
  for (int fd = 0; fd < 1024; fd++) {
    if (fcntl(fd, F_GETFD) >= 0) printf("open %d\n", fd);
  }
  for (int i = 0; i < argc; i++) printf("argument %s\n", argv[i]);
  for (char** entry = environ; *entry; entry++) printf("variable %s\n", *entry);
  printf("umask %o\n", umask(0));
  return 0;
}
