// Forks past libc's handlers while another thread is busy inside the library. Prints each child.
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void MapOnce(void) {
  const size_t size = 1 << 20;
  munmap(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
}

static void* MapForever(void* unused) {
  for (;;) MapOnce();
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, MapForever, NULL);
  for (int i = 0; i < 300; ++i) {
    const long child = syscall(SYS_fork);
    if (child == 0) {
      MapOnce();
      _exit(0);
    }
    int status = 1;
    if (waitpid((pid_t)child, &status, 0) < 0 || status != 0) return 1;
    printf("%ld\n", child);
  }
  return 0;
}
