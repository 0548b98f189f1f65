// Starts the program in its further arguments, in the way that the first one names.
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const char* how = argv[1];
  char** command = argv + 2;
  pid_t child = -1;
  int status = 0;
  if (!strcmp(how, "system")) return system(command[0]) != 0;
  if (!strcmp(how, "execvp")) execvp(command[0], command);
  if (!strcmp(how, "fexecve")) fexecve(open(command[0], O_PATH), command, environ);
  if (!strcmp(how, "raw")) syscall(SYS_execve, command[0], command, environ);
  if (!strcmp(how, "spawnp")) posix_spawnp(&child, command[0], NULL, NULL, command, environ);
  if (!strcmp(how, "vfork") && (child = vfork()) == 0) {
    execvp(command[0], command);
    _exit(127);
  }
  return child > 0 && waitpid(child, &status, 0) == child ? status != 0 : 127;
}
