// Forks while other threads allocate, copy and map; each child then allocates too.
// A lock that another thread held at the moment of the fork stays locked in the child.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BIG = 2 << 20, THREADS = 3, FORKS = 120 };
static atomic_int stop;
static char source[BIG];
static void* (*volatile copy_bytes)(void*, const void*,
                                    size_t) = memcpy;  // Cannot be optimised away.

static void work(int copy) {
  char* volatile small = malloc(100), * volatile big = malloc(BIG);
  if (copy) copy_bytes(big, source, BIG);
  munmap(mmap(NULL, BIG, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), BIG);
  free(big);
  free(small);
}
static void* churn(void* arg) {
  for (unsigned i = 0; !stop; i++) work(i % 4096 == 0);
  return arg;
}
static void* spin(
    void* arg) {  // These calls never wait for the fork, so they are often caught midway.
  while (!stop) {
    void* volatile small = malloc(100);
    free(small);
    munmap((void*)1, BIG);
  }
  return arg;
}
static void at_fork(void) { work(0); }

int main(void) {
  pthread_t threads[THREADS];
  pthread_atfork(at_fork, at_fork, at_fork);
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, i ? churn : spin, NULL);
  int good = 0, status;
  for (int i = 0; i < FORKS; i++) {
    pid_t child = fork();
    if (child == 0) {
      work(i % 20 == 0);
      _exit(7);
    }
    good += waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7;
  }
  stop = 1;
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  printf("children finished: %d of %d\n", good, FORKS);
  return good != FORKS;
}
