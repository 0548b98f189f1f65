// Wraps read and mmap itself through dlsym(RTLD_NEXT), keeps a dlerror message pending while it
// allocates (a late dlsym would erase it), and uses $ORIGIN, which depends on who calls dlopen.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BIG = 2 << 20 };
static int reads, maps;

ssize_t read(int fd, void* buffer, size_t size) {
  ssize_t (*next)(int, void*, size_t) = dlsym(RTLD_NEXT, "read");
  reads++;
  return next(fd, buffer, size);
}
void* mmap(void* at, size_t size, int protection, int flags, int fd, off_t offset) {
  void* (*next)(void*, size_t, int, int, int, off_t) = dlsym(RTLD_NEXT, "mmap");
  maps++;
  return next(at, size, protection, flags, fd, offset);
}

int main(int argc, char** argv) {
  printf("error pending at start: %s\n", dlerror() ? "yes" : "no");
  void* (*next_malloc)(size_t) = dlsym(RTLD_NEXT, "malloc");
  free(next_malloc(BIG));
  char* area = mmap(NULL, BIG, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  printf("read %zd bytes\n", read(open("/dev/zero", O_RDONLY), area, BIG));
  if (dlsym(RTLD_NEXT, "no_such_symbol")) return 1;
  void* volatile block = memalign(4096, BIG);
  free(block);
  block = valloc(BIG);
  free(block);
  munmap(mremap(area, BIG, 2 * BIG, MREMAP_MAYMOVE), 2 * BIG);
  printf("error still pending: %s\n", dlerror() ? "yes" : "no");
  printf("wrapped reads %d, wrapped maps %d\n", reads, maps);
  char beside[512];
  snprintf(beside, sizeof beside, "$ORIGIN/%s", basename(argv[0]));
  printf("found itself under $ORIGIN: %d\n",
         dlopen(beside, RTLD_LAZY) || !strstr(dlerror(), "No such file"));
  return argc - 1;
}
