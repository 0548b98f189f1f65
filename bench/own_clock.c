// Preloaded into the commands that pairs.py stops and continues. For whoholds alone, the monotonic
// clock then leaves out the time spent stopped, so its timed work is that of an unbroken run. The
// program keeps the real clock, by which the kernel ends its waits.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { kSecond = 1000000000 };

static int (*read_clock)(clockid_t, struct timespec*);
static const volatile int64_t* stopped;  // In nanoseconds.
static uintptr_t our_begin;
static uintptr_t our_end;

static int NoteLibrary(struct dl_phdr_info* module, size_t size, void* unused) {
  (void)size;
  (void)unused;
  if (strstr(module->dlpi_name, "libwhoholds") == NULL) return 0;
  our_begin = module->dlpi_addr;
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &module->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD) our_end = our_begin + segment->p_vaddr + segment->p_memsz;
  }
  return 1;
}

// whoholds asks for the time before any constructor has run, and before there are variables.
__attribute__((constructor)) static void Start(void) {
  if (read_clock != NULL) return;
  *(void**)&read_clock = dlsym(RTLD_NEXT, "clock_gettime");
  Dl_info self;
  dladdr(&our_end, &self);
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s.stopped", self.dli_fname);
  const int file = open(path, O_RDONLY);
  stopped = mmap(NULL, sizeof *stopped, PROT_READ, MAP_SHARED, file, 0);
  if (stopped == MAP_FAILED) abort();
  close(file);
  dl_iterate_phdr(NoteLibrary, NULL);
  if (program_invocation_short_name != NULL && strcmp(program_invocation_short_name, "whoholds") == 0) {
    our_begin = 0;
    our_end = UINTPTR_MAX;
  }
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec* time) {
  Start();
  const uintptr_t caller = (uintptr_t)__builtin_return_address(0);
  if (clock != CLOCK_MONOTONIC || caller < our_begin || caller >= our_end)
    return read_clock(clock, time);
  int64_t lost = -1;
  while (lost != *stopped) {  // Again, if a stop came in between.
    lost = *stopped;
    read_clock(clock, time);
  }
  const int64_t own = (time->tv_sec * kSecond) + time->tv_nsec - lost;
  *time = (struct timespec){.tv_sec = own / kSecond, .tv_nsec = own % kSecond};
  return 0;
}
