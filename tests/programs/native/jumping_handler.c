/* A signal handler jumps out of a loop of large copies, again and again. Then the program holds a
 * second copy. The argument says how the handler is installed; "cancel" means libc's own. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum { kSmall = 64 << 10, kLarge = 32 << 20, kJumps = 2000, kCancels = 200 };

static sigjmp_buf way_out;
static char* volatile blocks[2];

static void* CopyForEver(void* is_thread) {
  // NOLINTNEXTLINE(concurrency-thread-canceltype-asynchronous,cert-pos47-c)
  if (is_thread) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  for (;;) memcpy(blocks[0], blocks[1], kSmall);
  return NULL;
}

static void CancelThreads(void) {
  for (int i = 0; i < kCancels; ++i) {
    pthread_t thread;
    pthread_create(&thread, NULL, CopyForEver, &thread);
    usleep(500);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
  }
}

static void Jump(int number) { siglongjmp(way_out, number); }

/* As a runtime does that goes round libc. The handler never returns, so any restorer will do. */
static void InstallDirectly(void) {
  const unsigned long action[4] = {(unsigned long)Jump, 0x04000000, (unsigned long)Jump, 0};
  syscall(SYS_rt_sigaction, SIGALRM, action, NULL, 8);
}

static void Install(const char* how) {
  if (strcmp(how, "sigaction") == 0)
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = Jump}, NULL);
  if (strcmp(how, "signal") == 0) signal(SIGALRM, Jump);
  if (strcmp(how, "sysv_signal") == 0) sysv_signal(SIGALRM, Jump);
}

int main(int argc, char** argv) {
  static volatile int jumps;
  if (argc != 2) return 2;
  blocks[0] = calloc(1, kSmall);
  blocks[1] = calloc(1, kSmall);
  if (strcmp(argv[1], "directly") == 0) {
    InstallDirectly();
    usleep(50000);
  }
  if (strcmp(argv[1], "cancel") == 0) {
    CancelThreads();
  } else if (sigsetjmp(way_out, 1) == 0 || ++jumps < kJumps) {
    Install(argv[1]);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
    CopyForEver(NULL);
  }

  unsigned* original = malloc(kLarge);
  for (unsigned i = 0; i < kLarge / sizeof i; ++i) original[i] = i * 2654435761U;
  blocks[0] = (char*)original;
  blocks[1] = memcpy(malloc(kLarge), original, kLarge);  // culprit
  usleep(200000);
  printf("%d jumps\n", jumps);
  return 0;
}
