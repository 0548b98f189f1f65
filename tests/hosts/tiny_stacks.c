// Allocates on threads with the smallest allowed stack (16 KiB on x86-64), 4 KiB of it in use.
// Thread-local data of every loaded library is taken out of the same 16 KiB.
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BIG = 2 << 20, THREADS = 8 };
static char source[BIG];

static void* work(void* arg) {
  volatile char frame[4096];
  frame[0] = frame[sizeof frame - 1] = 1;
  char* volatile block = malloc(BIG);
  memcpy(block, source, BIG);
  block = realloc(block, 2 * BIG);
  long result = block[BIG - 1] + frame[0];
  free(block);
  return arg ? NULL : (void*)result;
}

int main(void) {
  memset(source, 2, BIG);
  long sum = (long)work(NULL);  // Resolves the symbols on the large stack.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
  for (int i = 0; i < THREADS; i++) {
    pthread_t thread;
    void* result;
    int error = pthread_create(&thread, &attributes, work, NULL);
    if (error) return printf("pthread_create: %s\n", strerror(error)), 1;
    pthread_join(thread, &result);
    sum += (long)result;
  }
  printf("sum %ld\n", sum);
  return 0;
}
