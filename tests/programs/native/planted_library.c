// What planted.py needs of a native library. Sizes are MiB.
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kMiB = 1 << 20, kReserved = 512 * kMiB, kCodeSize = 96 * kMiB };

static char* pool;
static char static_data[64 * kMiB];
static const volatile char kCode[kCodeSize] = {1};

void reserve(void) {
  pool = mmap(NULL, kReserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
              -1, 0);
}

// As real allocators do, it ends by giving a little back.
static void* Grow(void* size) {
  memset(pool, 1, (*(size_t*)size + 1) * kMiB);
  madvise(pool, kMiB, MADV_DONTNEED);
  return NULL;
}

void grow_on_a_thread(int mib) {
  size_t size = mib;
  pthread_t thread;
  pthread_create(&thread, NULL, Grow, &size);
  pthread_join(thread, NULL);
}

void purge(void) { madvise(pool, kReserved, MADV_DONTNEED); }

char* fill_static_data(int mib) { return memset(static_data, 1, (size_t)mib * kMiB); }

void map_unseen(int mib) {
  const size_t size = (size_t)mib * kMiB;
  if (size == 0) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  memset((void*)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                        -1, 0),
         1, size);
}

void read_code(void) {
  for (size_t at = 0; at < kCodeSize; at += 4096) (void)kCode[at];
}
