// Cancels one thread blocked in read, and another that allocates with a cancellation pending.
// read must let the unwinding pass through it; malloc and mmap must not become cancellation points.
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>

constexpr size_t kBig = 2 << 20;
static int ends[2], rounds;

struct Buffer {
  void* volatile data = malloc(kBig);
  ~Buffer() { free(data); }
};

static void* blocked(void*) {
  struct Farewell {
    ~Farewell() { puts("destructor ran"); }
  } farewell;
  Buffer buffer;
  return reinterpret_cast<void*>(read(ends[0], buffer.data, kBig));
}
static void* pending(void*) {
  pthread_cancel(pthread_self());
  for (; rounds < 20000; rounds++) {
    Buffer buffer;
    munmap(mmap(nullptr, kBig, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), kBig);
  }
  pthread_testcancel();
  return nullptr;
}

int main() {
  setvbuf(stdout, nullptr, _IONBF, 0);
  if (pipe(ends)) return 1;
  pthread_t thread;
  void* result;
  pthread_create(&thread, nullptr, blocked, nullptr);
  usleep(50000);
  Buffer while_blocked;
  pthread_cancel(thread);
  pthread_join(thread, &result);
  printf("reader cancelled: %d\n", result == PTHREAD_CANCELED);
  pthread_create(&thread, nullptr, pending, nullptr);
  pthread_join(thread, &result);
  printf("allocator cancelled: %d, after %d rounds\n", result == PTHREAD_CANCELED, rounds);
  Buffer afterwards;
  return 0;
}
