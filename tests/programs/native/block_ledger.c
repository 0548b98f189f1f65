// Allocates, resizes and frees blocks on two threads until it is killed, and keeps its own account
// of them in the file that is its argument.
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kSlots = 600, kFree = 0, kChanging = 1, kLive = 2 };

static volatile struct Slot {
  uint64_t state, address, size;
}* ledger;

static void* Churn(void* argument) {
  const int half = (int)(intptr_t)argument;
  for (unsigned seed = getpid() + half;;) {
    const int index = (rand_r(&seed) % (kSlots / 2) * 2) + half;
    volatile struct Slot* slot = &ledger[index];
    const int mapped = index % 3 == 0;
    const int was_live = slot->state == kLive;
    const size_t size = (size_t)(16 + (rand_r(&seed) % 48)) * 4096;
    void* block = (void*)slot->address;
    slot->state = kChanging;
    if (!was_live) {
      block = mapped ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : malloc(size);
    } else if (!mapped && rand_r(&seed) % 2 == 0) {
      block = realloc(block, size);
    } else {
      if (mapped) munmap(block, slot->size);
      if (!mapped) free(block);
      slot->state = kFree;
      continue;
    }
    slot->address = (uint64_t)block;
    slot->size = size;
    slot->state = kLive;
  }
  return NULL;
}

int main(int argc, char** argv) {
  const size_t size = kSlots * sizeof *ledger;
  const int file = argc > 1 ? open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600) : -1;
  if (file < 0 || ftruncate(file, (off_t)size) != 0) return 1;
  ledger = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  pthread_t thread;
  if (write(STDOUT_FILENO, "\n", 1) != 1) return 1;
  pthread_create(&thread, NULL, Churn, (void*)1);
  Churn(0);
}
