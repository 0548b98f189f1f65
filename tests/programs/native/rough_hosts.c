// Holds 32 MiB twice in awkward circumstances, which the first argument names. Further arguments
// are a program to run afterwards. It exits with 77 if the machine does not allow them.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { kSize = 32 << 20, kHugePage = 2 << 20, kUnavailable = 77 };

static void* Plain(size_t size) { return malloc(size); }

static void* Mapped(size_t size, int flags) {
  void* pages =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (pages == MAP_FAILED) exit(kUnavailable);
  return pages;
}

static void* Transparent(size_t size) {
  void* block = aligned_alloc(kHugePage, size);
  if (madvise(block, size, MADV_HUGEPAGE) != 0) exit(kUnavailable);
  return block;
}

static void* Reserved(size_t size) { return Mapped(size, MAP_HUGETLB); }

static void HoldTwice(void* (*allocate)(size_t)) {
  unsigned long* volatile original = allocate(kSize);
  for (size_t i = 0; i < kSize / sizeof *original; i++) original[i] = i * 0x9E3779B97F4A7C15UL;
  unsigned long* volatile copy = allocate(kSize);
  memcpy(copy, original, kSize);  // culprit
  usleep(200000);
  puts(memcmp(copy, original, kSize) == 0 ? "equal" : "different");
}

static int HasTransparentPages(void) {
  FILE* table = fopen("/proc/self/smaps_rollup", "r");
  long kibibytes = 0;
  for (char line[256]; table && fgets(line, sizeof line, table);)
    sscanf(line, "AnonHugePages: %ld", &kibibytes);
  return kibibytes > 0;
}

// It has no unwind tables, and leaves rubbish where a frame pointer would be.
static void FromGeneratedCode(void) {
  // push %rbp; mov $0x41414140, %ebp; call *%rsi; pop %rbp; ret
  static const char kCode[] = "\x55\xbd\x40\x41\x41\x41\xff\xd6\x5d\xc3";
  void* page = Mapped(4096, 0);
  memcpy(page, kCode, sizeof kCode);
  if (mprotect(page, 4096, PROT_READ | PROT_EXEC) != 0) exit(kUnavailable);
  ((void (*)(void* (*)(size_t), void (*)(void* (*)(size_t))))page)(Plain, HoldTwice);
  munmap(page, 4096);
}

static void Forbid(unsigned call, unsigned action, int as_libseccomp) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof code / sizeof *code, code};
  free(*(void* volatile*)&(void*){malloc(kSize)});
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      (as_libseccomp ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)
                     : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) != 0) {
    exit(kUnavailable);
  }
}

static void Ignore(int number) { (void)number; }

// Each signal is due while whoholds examines these blocks. It may also come just before the sleep,
// as on a busy machine, so each way of sleeping has several tries.
static void SleepThroughAlarms(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = Ignore}, NULL);
  for (int i = 0; i < 500; i++) memset(*(void* volatile*)&(void*){malloc(1 << 17)}, i, 1 << 17);
  for (int way = 0; way < 4; way++) {
    int interrupted = 0;
    for (int tries = 0; tries < 5 && !interrupted; tries++) {
      struct timespec left = {0, 0};
      const struct timespec time = {0, 200000000};
      setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100}}, NULL);
      if (way == 0) interrupted = usleep(200000) == -1 && errno == EINTR;
      if (way == 1) interrupted = nanosleep(&time, &left) == -1 && left.tv_nsec > 0;
      if (way == 2) interrupted = clock_nanosleep(CLOCK_MONOTONIC, 0, &time, NULL) == EINTR;
      if (way == 3) interrupted = select(0, NULL, NULL, NULL, &(struct timeval){0, 200000}) == -1;
    }
    puts(interrupted ? "interrupted" : "slept on");
  }
}

int main(int argc, char** argv) {
  const char* name = argv[1];
  if (!strcmp(name, "deny")) Forbid(SYS_process_vm_writev, SECCOMP_RET_ERRNO | EPERM, 0);
  if (!strcmp(name, "kill")) Forbid(SYS_process_vm_writev, SECCOMP_RET_KILL_PROCESS, 0);
  if (!strcmp(name, "trap")) Forbid(SYS_mincore, SECCOMP_RET_TRAP, 1);
  if (!strcmp(name, "kill_another")) Forbid(SYS_reboot, SECCOMP_RET_KILL_PROCESS, 1);
  // Where the pool is empty, a touch of this is a SIGBUS.
  if (!strcmp(name, "untouched_hugetlb")) Mapped(kSize, MAP_HUGETLB | MAP_NORESERVE);
  if (argc > 2) return execvp(argv[2], argv + 2);

  if (!strcmp(name, "alarms")) {
    SleepThroughAlarms();
  } else if (!strcmp(name, "generated")) {
    FromGeneratedCode();
  } else if (!strcmp(name, "transparent")) {
    HoldTwice(Transparent);
    if (!HasTransparentPages()) return kUnavailable;
  } else {
    HoldTwice(!strcmp(name, "hugetlb") ? Reserved : Plain);
  }
  return 0;
}
