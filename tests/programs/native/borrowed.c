// Prints "ready", and then waits or computes, as its argument says, until its input has a line.
// It fails if a register, the stack's red zone, errno or the signal mask changes, or if a call ends
// early. SIGUSR1 has a handler that interrupts calls, and SIGUSR2 one that restarts them.
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Each has a struct State with `general`, `flags`, `red_zone` and `vectors`, and the function Hold.
// That loads `before`, counts down `turns` or else makes a system call, and stores `after`.
#ifdef __aarch64__
#include "borrowed_aarch64.h"
#else
#include "borrowed_x86_64.h"
#endif
struct State before, after;
uint64_t turns;
void Hold(void);

static void Check(int ok, const char* what) {
  if (ok) return;
  printf("%s went wrong\n", what);
  exit(1);
}

static uint64_t Mask(void) {
  uint64_t mask = 0;
  syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, 8);
  return mask;
}

// Without a call, it computes.
static long Checked(const long* call) {
  const uint64_t mask = Mask();
  for (size_t i = 0; i < sizeof before; ++i) ((char*)&before)[i] = (char)rand();
  if (call != NULL) memcpy(before.general, call, 6 * sizeof *call);
  turns = call != NULL ? 0 : 1 << 22;
  errno = EDOM;
  Hold();
  Check(errno == EDOM, "errno");
  Check(Mask() == mask, "the signal mask");
  for (size_t i = 0; i < sizeof before.general / 8; ++i) {
    const int is_calls = call != NULL && IsChangedByCall(i);
    Check(is_calls || before.general[i] == after.general[i], "a register");
  }
  Check((after.flags & kFlags) == kFlags, "a flag");
  Check(memcmp(before.red_zone, after.red_zone, sizeof after.red_zone) == 0, "the red zone");
  Check(memcmp(before.vectors, after.vectors, sizeof after.vectors) == 0, "a vector register");
  return (long)after.general[kResult];
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + (now.tv_nsec / 1e9);
}

static void Announce(int number) {
  (void)number;
  write(1, "signal\n", 7);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = Announce}, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = Announce, .sa_flags = SA_RESTART}, NULL);
  const uint64_t blocked = 1 << (SIGHUP - 1), blocked_in_call = 1 << (SIGINT - 1);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, 8);
  struct pollfd input = {.fd = 0, .events = POLLIN};
  const struct timespec nap = {0, 50000000};
  char byte = 0;
  long result = 1;
  write(1, "ready\n", 6);
  if (strcmp(argv[1], "read") == 0) {
    result = Checked((long[6]){SYS_read, 0, (long)&byte, 1});
  } else if (strcmp(argv[1], "poll") == 0) {
    result = Checked((long[6]){SYS_ppoll, (long)&input, 1, 0, (long)&blocked_in_call, 8});
  } else if (strcmp(argv[1], "epoll") == 0) {
    struct epoll_event event = {.events = EPOLLIN};
    const int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
    result = Checked((long[6]){SYS_epoll_pwait, poller, (long)&event, 1, -1});
  } else if (strcmp(argv[1], "sleep") == 0) {
    while (poll(&input, 1, 0) == 0) {
      const double began = Now();
      Check(Checked((long[6]){SYS_nanosleep, (long)&nap}) == 0 && Now() >= began + 0.05, "a sleep");
    }
  } else {
    while (poll(&input, 1, 0) == 0) Checked(NULL);
  }
  Check(result == 1 || result == -EINTR, "the call");
  puts(result == 1 ? "fine" : "interrupted");
}
