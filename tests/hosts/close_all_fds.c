// Closes every descriptor above 2, then puts its own file on the low and the highest numbers.
// Anyone who remembered a descriptor now writes to, seeks in or closes the program's file.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void allocate(void) {
  for (int i = 0; i < 20000; i++) {
    void* volatile block = malloc(i % 4 ? 64 + i : (2 << 20) + i);
    free(block);
  }
  usleep(50000);
}
static int wanted(int fd, int limit) { return fd < 1100 || fd >= limit - 64; }

int main(void) {
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  int limit = files.rlim_cur < 65536 ? (int)files.rlim_cur : 65536, lost = 0;
  allocate();
#if __GLIBC_PREREQ(2, 34)
  closefrom(3);
#else
  for (int fd = 3; fd < 4096; ++fd) close(fd);
#endif
  int own = open("own.txt", O_RDWR | O_CREAT | O_TRUNC, 0600);
  unlink("own.txt");
  for (int fd = own + 1; fd < limit; fd++)
    if (wanted(fd, limit)) dup2(own, fd);
  if (write(own, "before\n", 7) != 7) return 1;
  allocate();
  int wrote = write(own, "after\n", 6);
  struct stat info = {0};
  for (int fd = own; fd < limit; fd++)
    if (wanted(fd, limit)) lost += fstat(fd, &info) != 0 || !S_ISREG(info.st_mode);
  printf("descriptor %d, wrote %d, size %ld, descriptors lost %d\n", own, wrote, (long)info.st_size,
         lost);
  return info.st_size != 13 || lost;
}
