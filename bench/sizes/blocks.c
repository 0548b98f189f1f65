/* Holds COUNT blocks of 64 KiB at once, each with one page in use, and then frees them. */
#include <stdlib.h>

#ifndef BLOCK_SIZE
#define BLOCK_SIZE (64 << 10)
#endif

int main(int argc, char** argv) {
  const long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  void* volatile last = NULL;
  for (long i = 0; i < count; i++) {
    void** block = (void**)malloc(BLOCK_SIZE);
    if (block == NULL) abort();
    *block = last;
    last = (void*)block;
  }
  while (last != NULL) {
    void* block = last;
    last = *(void**)block;
    free(block);
  }
  return 0;
}
