// Limits its address space to 256 MiB, expects 128 MiB of that to be usable, then uses up the rest
// and recovers. Large private reservations count against the limit; bookkeeping finds no memory.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static void** chain;

static void exhaust(size_t size) {
  for (void** block; (block = malloc(size)); chain = block) *block = chain;
}

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0);
  if (setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20})) return 1;
  for (int round = 0; round < 3; round++) {
    void* volatile half = malloc(128 << 20);
    printf("half of the limit: %s\n", half ? "granted" : "refused");
    for (size_t size = 4 << 20; size >= 16; size /= 4) exhaust(size);
    void* volatile extra = malloc(4 << 20);
    printf("when full: %s\n", extra ? "granted" : "refused");
    free(extra);
    free(half);
    while (chain) {
      void** block = chain;
      chain = *block;
      free(block);
    }
  }
  return 0;
}
