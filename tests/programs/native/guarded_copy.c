// Holds 32 MiB twice and, as its argument says, changes one byte of the copy or forbids one page.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void Complain(int signal) { _exit(signal); }

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const size_t size = 32 << 20;
  signal(SIGSEGV, Complain);
  signal(SIGCHLD, Complain);
  uint64_t* volatile original = aligned_alloc(4096, size);
  for (size_t i = 0; i < size / sizeof *original; i++) original[i] = i * 0x9E3779B97F4A7C15U;
  char* volatile copy = aligned_alloc(4096, size);
  memcpy(copy, original, size);
  usleep(200000);
  char* const page = copy + (5000L * 4096);
  if (strcmp(argv[1], "changed") == 0) page[77] ^= 1;
  if (strcmp(argv[1], "forbidden") == 0) mprotect(page, 4096, PROT_NONE);
  free(copy);
  free(original);
  printf("%d\n", waitpid(-1, NULL, WNOHANG | __WALL));
  return 0;
}
