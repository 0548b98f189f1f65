// Copies out of a mapped file, then truncates the file and keeps the mapping.
// The mapping still looks readable, but touching it now raises SIGBUS.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BIG = 16 << 20 };

int main(void) {
  char name[] = "data.XXXXXX";
  int fd = mkstemp(name);
  unlink(name);
  char* contents = memset(malloc(BIG), 'f', BIG);
  if (write(fd, contents, BIG) != BIG) return 1;
  char* shared = mmap(NULL, BIG, PROT_READ, MAP_SHARED, fd, 0);
  char* private = mmap(NULL, BIG, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
  char* volatile first = malloc(BIG), * volatile second = malloc(BIG);
  memcpy(first, shared, BIG);
  memcpy(second, private, BIG);
  if (lseek(fd, 0, SEEK_SET) || read(fd, contents, BIG) != BIG) return 1;
  if (ftruncate(fd, 4096)) return 1;
  for (int i = 1; i <= 4; i++) {  // New peaks and idle time invite a snapshot.
    char* volatile block = malloc((size_t)i * 2 * BIG);
    memset(block, i, (size_t)i * 2 * BIG);
    usleep(60000);
    free(block);
  }
  printf("copies hold %c and %c, file offset %ld\n", first[BIG - 1], second[BIG - 1],
         (long)lseek(fd, 0, SEEK_CUR));
  free(first);
  munmap(shared, BIG);
  return 0;  // The private mapping and its copy are still there at exit.
}
