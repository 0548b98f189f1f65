// Preloaded into the commands that pairs.py stops and continues. For whoholds alone, the monotonic
// clock then leaves out the time spent stopped, so its timed work is that of an unbroken run. The
// program keeps the real clock, by which the kernel ends its waits.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { kSecond = 1000000000 };

static int (*read_clock)(clockid_t, struct timespec*);
static int (*wait_until)(pthread_cond_t*, pthread_mutex_t*, clockid_t, const struct timespec*);
static const volatile int64_t* stopped;  // In nanoseconds.
struct Code {
  uintptr_t begin;
  uintptr_t end;
};
static struct Code ours;
static struct Code sleep_hook;  // It compares the time with the program's deadline.

static int Holds(struct Code code, uintptr_t address) {
  return code.begin <= address && address < code.end;
}

static struct timespec Moved(struct timespec time, int64_t by) {
  const int64_t moved = (time.tv_sec * kSecond) + time.tv_nsec + by;
  return (struct timespec){.tv_sec = moved / kSecond, .tv_nsec = moved % kSecond};
}

// The executable comes first.
static int NoteModule(struct dl_phdr_info* module, size_t size, void* unused) {
  (void)size;
  (void)unused;
  const int is_command = program_invocation_short_name != NULL &&
                         strcmp(program_invocation_short_name, "whoholds") == 0;
  if (!is_command && strstr(module->dlpi_name, "libwhoholds") == NULL) return 0;
  ours.begin = module->dlpi_addr;
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const ElfW(Phdr)* segment = &module->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD) ours.end = ours.begin + segment->p_vaddr + segment->p_memsz;
  }
  return 1;
}

// whoholds asks for the time before any constructor has run, and before there are variables.
__attribute__((constructor)) static void Start(void) {
  if (read_clock != NULL) return;
  *(void**)&read_clock = dlsym(RTLD_NEXT, "clock_gettime");
  *(void**)&wait_until = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
  Dl_info self;
  dladdr(&ours, &self);
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s.stopped", self.dli_fname);
  const int file = open(path, O_RDONLY);
  stopped = mmap(NULL, sizeof *stopped, PROT_READ, MAP_SHARED, file, 0);
  if (stopped == MAP_FAILED) abort();
  close(file);
  dl_iterate_phdr(NoteModule, NULL);
  void* sleep_function = dlsym(RTLD_DEFAULT, "clock_nanosleep");
  const ElfW(Sym)* symbol = NULL;
  if (dladdr1(sleep_function, &self, (void**)&symbol, RTLD_DL_SYMENT) != 0 && symbol != NULL)
    sleep_hook =
        (struct Code){(uintptr_t)sleep_function, (uintptr_t)sleep_function + symbol->st_size};
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec* time) {
  Start();
  const uintptr_t caller = (uintptr_t)__builtin_return_address(0);
  if (clock != CLOCK_MONOTONIC || !Holds(ours, caller) || Holds(sleep_hook, caller))
    return read_clock(clock, time);
  int64_t lost = -1;
  while (lost != *stopped) {  // Again, if a stop came in between.
    lost = *stopped;
    read_clock(clock, time);
  }
  *time = Moved(*time, -lost);
  return 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const struct timespec* deadline) {
  Start();
  const int is_ours =
      clock == CLOCK_MONOTONIC && Holds(ours, (uintptr_t)__builtin_return_address(0));
  const struct timespec real = is_ours ? Moved(*deadline, *stopped) : *deadline;
  return wait_until(condition, mutex, clock, &real);
}
