// Holds 32 MiB twice, then exits with the status in its argument, or by that signal if negative.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const size_t size = 32 << 20;
  unsigned long* volatile original = malloc(size);
  for (size_t i = 0; i < size / sizeof *original; i++) original[i] = i * 0x9E3779B97F4A7C15UL;
  unsigned long* volatile copy = malloc(size);
  memcpy(copy, original, size);  // culprit
  usleep(200000);
  puts(memcmp(copy, original, size) == 0 ? "equal" : "different");
  fflush(stdout);
  free(copy);
  free(original);
  const int status = argc > 1 ? atoi(argv[1]) : 0;
  if (status < 0) raise(-status);
  return status;
}
