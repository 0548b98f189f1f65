// Defines its own malloc, which calls mmap and memcpy while holding a lock.
// A hook on those that allocates comes back into the locked allocator.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HEADER = 64, MAGIC = 0x600d };
struct header {
  size_t size, magic;
};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct header* header_of(void* block) {
  struct header* header = (struct header*)((char*)block - HEADER);
  if (header->magic != MAGIC) abort();  // Came from some other allocator.
  return header;
}
void* realloc(void* old, size_t size) {
  if (size > (size_t)-1 / 2) return errno = ENOMEM, NULL;
  pthread_mutex_lock(&lock);
  struct header* header =
      mmap(NULL, size + HEADER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* block = header == MAP_FAILED ? NULL : (char*)header + HEADER;
  if (block) *header = (struct header){size, MAGIC};
  if (block && old) {
    size_t had = header_of(old)->size;
    memcpy(block, old, had < size ? had : size);
    munmap(header_of(old), had + HEADER);
  }
  pthread_mutex_unlock(&lock);
  return block;
}
void free(void* block) {
  if (!block) return;
  pthread_mutex_lock(&lock);
  munmap(header_of(block), header_of(block)->size + HEADER);
  pthread_mutex_unlock(&lock);
}
static void* volatile nothing;  // Keeps the compiler from turning realloc(NULL, n) back into
                                // malloc.
void* malloc(size_t size) { return realloc(nothing, size); }
void* calloc(size_t count, size_t size) {
  return realloc(nothing, __builtin_mul_overflow(count, size, &size) ? (size_t)-1 : size);
}

static void* grow(void* text) {
  for (size_t size = 1 << 20; size <= 32 << 20; size *= 2) text = realloc(text, size);
  return text;
}

int main(void) {
  pthread_t thread;
  void* text;
  pthread_create(&thread, NULL, grow, strdup("carried along"));
  pthread_join(thread, &text);
  printf("%s, %zu bytes\n", (char*)text, header_of(text)->size);
  free(text);
  return 0;
}
