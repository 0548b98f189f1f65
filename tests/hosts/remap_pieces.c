// Reserves 1 TiB it never touches, then splits, overlays, moves and shrinks mappings inside it.
// It also refills a hole it made, which fails if somebody else's mapping has landed there.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MIB ((size_t)1 << 20)
#define TIB ((size_t)1 << 40)
enum { RW = PROT_READ | PROT_WRITE, ANON = MAP_PRIVATE | MAP_ANONYMOUS };

static char* must(void* result, const char* what) {
  if (result != MAP_FAILED) return result;
  printf("%s failed: %m\n", what);
  exit(1);
}
static void show(const char* what, const char* at, size_t mebibytes) {
  printf("%s: ", what);
  for (size_t i = 0; i < mebibytes; i++) putchar(at[i * MIB] ? at[i * MIB] : '.');
  puts("");
}

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0);
  char* space = must(mmap(NULL, TIB, PROT_NONE, ANON | MAP_NORESERVE, -1, 0), "reserve");
  char* low = must(mmap(space + TIB / 4, 16 * MIB, RW, ANON | MAP_FIXED, -1, 0), "commit");
  memset(low, 'a', 16 * MIB);
  memset(must(mmap(low + 2 * MIB, 4 * MIB, RW, ANON | MAP_FIXED, -1, 0), "overlay"), 'b', 2 * MIB);
  show("overlaid", low, 16);
  munmap(low + 8 * MIB, 4 * MIB);
  must(mmap(low + 8 * MIB, 4 * MIB, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0), "refill");
  show("refilled", low, 16);
  char* high =
      must(mremap(low + 12 * MIB, 4 * MIB, 8 * MIB, MREMAP_MAYMOVE | MREMAP_FIXED, space + TIB / 2),
           "move");
  printf("moved to the requested place: %d\n", high == space + TIB / 2);
  memcpy(high + 4 * MIB, low + 2 * MIB, 4 * MIB);
  show("moved and grown", high, 8);
  show("shrunk", must(mremap(high, 8 * MIB, 5 * MIB, 0), "shrink"), 5);
  char* shared = must(mmap(NULL, 2 * MIB, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0), "share");
  char* alias = must(mremap(shared, 0, 2 * MIB, MREMAP_MAYMOVE), "alias");
  shared[MIB] = 's';
  show("alias", alias, 2);
  printf("unmapped across holes: %d\n", munmap(space, TIB));
  return 0;
}
