// Needs to be the only thread: counts its tasks, calls unshare, and blocks a signal to collect it
// later. It also expects no signal handlers or timers other than its own.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0);
  void* volatile block = malloc(32 << 20);
  int tasks = 0, handlers = 0, timers = 0, number = 0;
  printf("sleep interrupted: %d\n", usleep(200000) != 0);
  DIR* directory = opendir("/proc/self/task");
  for (struct dirent* entry; (entry = readdir(directory));) tasks += entry->d_name[0] != '.';
  printf("tasks: %d\n", tasks);
  printf("unshare refused because of threads: %d\n", unshare(CLONE_THREAD) && errno == EINVAL);
  for (int i = 1; i < NSIG; i++) {
    struct sigaction action;
    handlers += !sigaction(i, NULL, &action) && action.sa_handler != SIG_DFL &&
                action.sa_handler != SIG_IGN;
  }
  for (int i = ITIMER_REAL; i <= ITIMER_PROF; i++) {
    struct itimerval timer;
    timers += !getitimer(i, &timer) && timerisset(&timer.it_value);
  }
  printf("handlers %d, timers %d\n", handlers, timers);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  sigprocmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGUSR1);
  usleep(20000);
  sigwait(&set, &number);
  printf("collected its own signal: %d\n", number == SIGUSR1);
  free(block);
  return tasks != 1;
}
