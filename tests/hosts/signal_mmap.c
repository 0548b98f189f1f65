// A timer handler maps, copies and unmaps while the interrupted code is inside malloc or mmap.
// It runs on an alternate stack with 4 KiB left above a guard page.
#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

enum { BIG = 2 << 20, STACK = 64 << 10, HEADROOM = 4 << 10, TICKS = 300 };
static volatile sig_atomic_t ticks, failures;
static char *stack_bottom, source[BIG];

static char* map(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
__attribute__((noinline)) static void work(int copy) {
  char* volatile area = map(BIG);
  if (copy) memcpy(area, source, BIG);
  if (munmap(area, BIG)) failures++;
}
static void on_tick(int number) {
  char marker;
  volatile char* padding = alloca(&marker - stack_bottom - HEADROOM);
  padding[0] = (char)number;
  if (ticks < TICKS) work(ticks++ % 16 == 0);
}

int main(void) {
  long page = sysconf(_SC_PAGESIZE);
  stack_bottom = map(page + STACK) + page;
  mprotect(stack_bottom - page, page, PROT_NONE);
  sigaltstack(&(stack_t){.ss_sp = stack_bottom, .ss_size = STACK}, NULL);
  sigaction(SIGALRM,
            &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
  work(1);  // Resolves the symbols now; lazy binding needs more stack than the handler has.
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  while (ticks < TICKS) {
    void* volatile block = malloc(BIG);
    work(0);
    free(block);
  }
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  printf("ticks %d, failures %d\n", ticks, failures);
  return failures;
}
