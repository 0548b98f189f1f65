// Limits file size to 1 KiB, then allocates heavily in itself, in a fork and after an exec.
// Growing any file from inside these processes kills them with SIGXFSZ.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void allocate(void) {
  for (int i = 0; i < 50000; i++) {
    void* volatile block = malloc((2 << 20) + i);
    free(block);
  }
}

int main(int argc, char** argv) {
  if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024, 1024})) return 1;
  allocate();
  if (argc > 1) return 0;
  for (int with_exec = 0; with_exec < 2; with_exec++) {
    int status;
    if (fork() == 0) {
      if (with_exec) execl("/proc/self/exe", argv[0], "child", (char*)NULL);
      allocate();
      _exit(with_exec);
    }
    wait(&status);
    printf("%s: wait status %d\n", with_exec ? "exec" : "fork", status);
    fflush(stdout);
  }
  return 0;
}
