/* Two threads allocate and free small blocks flat out, with a 256 KiB one now and then. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kThreads = 2, kSlots = 1024, kRounds = 30000000 };

static void* churn(void* seed) {
  unsigned state = (unsigned)(size_t)seed;
  char* slots[kSlots] = {0};
  for (int i = 0; i < kRounds; i++) {
    state = state * 1664525u + 1013904223u;
    unsigned slot = (state >> 8) % kSlots;
    free(slots[slot]);
    slots[slot] = malloc(i % 4096 == 0 ? 256 << 10 : 16 + (state >> 20) % 496);
    *(volatile char*)slots[slot] = 1;
  }
  for (int i = 0; i < kSlots; i++) free(slots[i]);
  return NULL;
}

static double seconds_of(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

/* As sections.py does. */
static void mark(void) {
  printf("mark %f %f\n", seconds_of(CLOCK_MONOTONIC), seconds_of(CLOCK_PROCESS_CPUTIME_ID));
  fflush(stdout);
}

static void storm(void) {
  pthread_t threads[kThreads];
  for (size_t i = 0; i < kThreads; i++) pthread_create(&threads[i], NULL, churn, (void*)(i + 1));
  for (size_t i = 0; i < kThreads; i++) pthread_join(threads[i], NULL);
}

int main(void) {
  mark();
  storm();
  mark();
  storm();
  storm();
  mark();
  return 0;
}
