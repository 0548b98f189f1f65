// Holds a list of very many small blocks, which makes a scan for pointers take much memory.
//   many_blocks COUNT [child]    With `child`, a second process waits beside it.
// Prints its resident size in KiB, before it sleeps.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct link {
  struct link* next;
  char payload[104];
};

struct link* head;
char* buffer;

int main(int argc, char** argv) {
  int ends[2];
  if (argc < 2 || pipe(ends) != 0) return 2;
  if (argc > 2 && fork() == 0) {
    char byte;
    close(ends[1]);
    _exit((int)read(ends[0], &byte, 1));
  }
  buffer = memset(malloc(16 << 20), 1, 16 << 20);
  for (long left = atol(argv[1]); left > 0; --left) {
    struct link* link = malloc(sizeof *link);
    memset(link->payload, 1, sizeof link->payload);
    link->next = head;
    head = link;
  }
  FILE* status = fopen("/proc/self/status", "r");
  for (char line[256]; status != NULL && fgets(line, sizeof line, status) != NULL;) {
    if (strncmp(line, "VmRSS:", 6) == 0) printf("%ld\n", atol(line + 6));
  }
  usleep(200 * 1000);
  close(ends[1]);
  wait(NULL);
  return 0;
}
