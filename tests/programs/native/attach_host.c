// A program to attach to. It prints "ready", and then does what its argument says until its input
// has a line. It fails if a call was interrupted or a value changed under it.
//
// With "serve", each line is an order: "copy" holds 32 MiB twice, and a path names a library to
// load, whose Copy does the same. With PLUGIN this file is that library.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile size_t size = 32 << 20;

static void Check(int ok, const char* what) {
  if (ok) return;
  printf("%s went wrong: %s\n", what, strerror(errno));
  exit(1);
}

void Copy(void) {
  uint64_t* original = malloc(size);
  for (size_t i = 0; i < size / 8; ++i) original[i] = i * 0x9e3779b97f4a7c15U;
  char* volatile copy = malloc(size);
  memcpy(copy, original, size);  // culprit
  __asm__ volatile("" : : "r"(original), "r"(copy) : "memory");
  const char* slowdown = getenv("TESTS_SLOWDOWN");
  for (long n = slowdown != NULL ? strtol(slowdown, NULL, 10) : 1; n > 0; --n) usleep(150 * 1000);
  free(copy);
  free(original);
}

#ifndef PLUGIN

#ifdef OWN_MALLOC
static char arena[256 << 20];
static size_t used;

void* malloc(size_t bytes) {
  return arena + __atomic_fetch_add(&used, (bytes + 31) / 16 * 16, __ATOMIC_RELAXED);
}
void* calloc(size_t count, size_t bytes) { return (&malloc)(count * bytes + 1); }
void* realloc(void* block, size_t bytes) {
  return block != NULL ? memmove(malloc(bytes), block, bytes) : malloc(bytes);
}
void free(void* block) {
  if (block != NULL && ((char*)block < arena || (char*)block >= arena + sizeof arena)) abort();
}
#endif

static int HasInput(void) { return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0; }

static void Serve(void) {
  // In a program that is not position-independent, this is the address of its own stub.
  void (*volatile release)(void*) = free;
  void* old = malloc(size);
  for (char line[4096]; fgets(line, sizeof line, stdin) != NULL; puts("done"), fflush(stdout)) {
    line[strcspn(line, "\n")] = '\0';
    release(old);
    old = NULL;
    if (strcmp(line, "copy") == 0) {
      Copy();
    } else if (strcmp(line, "fork") == 0) {
      if (fork() != 0) continue;
      Copy();
      exit(0);
    } else {
      void* library = dlopen(line, RTLD_LAZY);
      Check(library != NULL, dlerror());
      ((void (*)(void))dlsym(library, "Copy"))();
    }
  }
  release(old);
}

#ifdef __aarch64__
#define IN_VECTOR_REGISTER "+w"
#else
#define IN_VECTOR_REGISTER "+x"
#endif

static void Compute(void) {
  while (!HasInput()) {
    errno = EDOM;
    double sum = 0;
    for (int i = 1; i <= 1 << 22; ++i) sum += i;
    __asm__ volatile("" : IN_VECTOR_REGISTER(sum) : : "memory");
    Check(sum == (double)(1 << 21) * ((1 << 22) + 1) && errno == EDOM, "a sum");
  }
}

static void Allocate(void) {
  static char* blocks[64];
  for (unsigned i = 0; i % 65536 != 0 || !HasInput(); ++i) {
    char** slot = &blocks[i * 7 % 64];
    Check(*slot == NULL || **slot == (char)(i - 64), "a block");
    free(*slot);
    *slot = malloc(i % 4099 == 0 ? 1 << 20 : 1 + (i % 3001));
    **slot = (char)i;
  }
}

static void Sleep(void) {
  while (!HasInput()) Check(nanosleep(&(struct timespec){0, 300000000}, NULL) == 0, "nanosleep");
}

// The call's own signal mask is in force while it waits.
static void Poll(void) {
  sigset_t mask;
  sigemptyset(&mask);
  sigaddset(&mask, SIGUSR1);
  const int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
  Check(epoll_pwait(poller, &event, 1, -1, &mask) == 1, "epoll_pwait");
  sigprocmask(SIG_BLOCK, NULL, &mask);
  Check(!sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGINT), "the signal mask");
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  puts("ready");
  fflush(stdout);
  if (strcmp(argv[1], "serve") == 0) Serve();
  if (strcmp(argv[1], "compute") == 0) Compute();
  if (strcmp(argv[1], "allocate") == 0) Allocate();
  if (strcmp(argv[1], "sleep") == 0) Sleep();
  if (strcmp(argv[1], "poll") == 0) Poll();
  puts("fine");
}

#endif
