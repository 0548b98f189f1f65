// Asks for impossible sizes, bad alignments and zero bytes, and expects the C library's own
// answers.
#include <malloc.h>
#include <sys/mman.h>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#define SHOW(call)                                                     \
  do {                                                                 \
    errno = 0;                                                         \
    void* volatile got = call;                                         \
    int seen = *(volatile int*)&errno;                                 \
    printf("%s: %s, errno %d\n", #call, got ? "block" : "null", seen); \
    free(got);                                                         \
  } while (0)
static volatile size_t most = SIZE_MAX, zero = 0, big = 2 << 20;

int main() {
  SHOW(malloc(most));
  SHOW(malloc(most - 11));
  SHOW(malloc(most / 4));
  SHOW(malloc(zero));
  SHOW(calloc(most / 2 + 2, 2));
  SHOW(calloc(zero, most));
  SHOW(aligned_alloc(4096, most - 4095));
  SHOW(pvalloc(most - 100));
  SHOW(pvalloc(big));
  char* volatile kept = static_cast<char*>(memset(malloc(big), 'k', big));
  SHOW(realloc(kept, most / 4));
  SHOW(reallocarray(kept, most / 2 + 2, 2));
  printf("survived: %c, usable %d\n", kept[big - 1], malloc_usable_size(kept) >= big);
  SHOW(realloc(kept, zero));
  void* out = nullptr;
  printf("bad alignment: %d\n", posix_memalign(&out, 24, big));
  printf("huge aligned block: %d\n", posix_memalign(&out, 64, most / 4));
  printf("huge map fails: %d\n",
         mmap(nullptr, most / 4, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  std::set_new_handler([] { puts("new handler"), std::set_new_handler(nullptr); });
  try {
    out = operator new(most / 4);
  } catch (const std::bad_alloc&) {
    puts("bad_alloc");
  }
  return out != nullptr;
}
