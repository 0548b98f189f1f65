// Relies on open returning the lowest free descriptor: at start, after closing standard input,
// and while another thread allocates (so even a briefly opened file shows).
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int done;

static void* allocate(void* arg) {
  for (int i = 0; i < 50000; i++) {
    void* volatile block = malloc(i % 2 ? 64 : (2 << 20) + i);
    free(block);
  }
  done = 1;
  return arg;
}
static int next_fd(void) {
  int fd = open("/dev/null", O_RDONLY);
  close(fd);
  return fd;
}

int main(void) {
  printf("at start: %d\n", next_fd());
  close(0);
  allocate(NULL);
  printf("after closing standard input: %d\n", next_fd());
  pthread_t thread;
  int moved = 0;
  done = 0;
  pthread_create(&thread, NULL, allocate, NULL);
  while (!done) moved |= next_fd() != 0;
  pthread_join(thread, NULL);
  printf("moved while another thread allocated: %s\n", moved ? "yes" : "no");
  return moved;
}
