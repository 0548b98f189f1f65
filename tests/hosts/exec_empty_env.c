// Re-executes itself with an empty or hand-made environment and lists what arrives.
// Variables added in order to follow an exec must be gone again before main.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const char* self = "/proc/self/exe";
  char *none[] = {NULL}, *two[] = {"ONLY=this", "LD_PRELOAD=", NULL};
  int stage = argc > 1 ? atoi(argv[1]) : 0;
  void* volatile block = malloc(4 << 20);
  free(block);
  if (stage > 0) {
    printf("stage %d, argv[0] %s, environment:", stage, argv[0]);
    for (char** entry = environ; entry && *entry; entry++) printf(" %s", *entry);
    puts("");
    fflush(stdout);
  }
  switch (stage) {
    case 0:
      execve(self, (char*[]){"first", "1", NULL}, none);
      break;
    case 1:
      execle(self, "second", "2", (char*)NULL, two);
      break;
    case 2:
      clearenv();
      execl(self, "third", "3", (char*)NULL);
      break;
    case 3:
      fexecve(open(self, O_RDONLY | O_CLOEXEC), (char*[]){"fourth", "4", NULL}, none);
      break;
    default:
      return 11;
  }
  return 1;
}
