// Sets a seccomp filter, and then holds 32 MiB twice or runs another program.
//
//   filters WAY FILTER [PROGRAM...]
//
// WAY is "libc"; "raw", for the filter's own call; or "all_raw", for giving up privileges too.
// With "_threads" or "_child" after it, there is a second thread, or a forked child does it all.
// With "_early", the filter comes before the first large block.
// FILTER is one of:
//   kill:NUMBER, trap:NUMBER  for one system call
//   few, few_and_exec         kills for all but a few
//   old_docker                Docker's default on a kernel before 5.9, as far as it concerns us
//   no_tasks                  fails clone for a thread, but not clone3, which libc uses
//   none                      allows everything
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kSize = 32 << 20 };

static struct sock_filter code[64] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
static unsigned short length = 1;

static void Rule(unsigned call, unsigned action) {
  code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
  code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
}

static void Compile(const char* filter) {
  // What this program and its loader need.
  static const unsigned kFew[] = {SYS_read,  SYS_write,           SYS_mmap,       SYS_munmap,
                                  SYS_brk,   SYS_clock_nanosleep, SYS_exit_group, SYS_newfstatat,
                                  SYS_fstat, SYS_getrandom};
  static const unsigned kToStart[] = {SYS_execve,    SYS_access,         SYS_openat,
                                      SYS_close,     SYS_pread64,        SYS_mprotect,
                                      SYS_rseq,      SYS_arch_prctl,     SYS_set_tid_address,
                                      SYS_prlimit64, SYS_set_robust_list};
  unsigned call = 0;
  const int is_few = strncmp(filter, "few", 3) == 0;
  if (sscanf(filter, "kill:%u", &call) == 1) Rule(call, SECCOMP_RET_KILL_PROCESS);
  if (sscanf(filter, "trap:%u", &call) == 1) Rule(call, SECCOMP_RET_TRAP);
  for (size_t i = 0; is_few && i < sizeof kFew / sizeof *kFew; ++i)
    Rule(kFew[i], SECCOMP_RET_ALLOW);
  for (size_t i = 0; strcmp(filter, "few_and_exec") == 0 && i < sizeof kToStart / sizeof *kToStart;
       ++i)
    Rule(kToStart[i], SECCOMP_RET_ALLOW);
  if (strcmp(filter, "no_tasks") == 0) {
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3);
    code[length++] =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args));
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 0, 1);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
  }
  if (strcmp(filter, "old_docker") == 0) {
    Rule(SYS_close_range, SECCOMP_RET_ERRNO | ENOSYS);
    Rule(SYS_unshare, SECCOMP_RET_ERRNO | EPERM);
  }
  code[length++] = (struct sock_filter)BPF_STMT(
      BPF_RET | BPF_K, is_few ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ALLOW);
}

static long Raw(long call, long a, long b, long c) {
  register long r10 __asm__("r10") = 0;
  register long r8 __asm__("r8") = 0;
  __asm__ volatile("syscall"
                   : "+a"(call)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                   : "rcx", "r11", "memory");
  return call;
}

static void Confine(const char* way, const char* filter) {
  Compile(filter);
  struct sock_fprog program = {length, code};
  if ((strstr(way, "all_raw") ? Raw(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0)
                              : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) != 0 ||
      (strstr(way, "raw") ? Raw(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program)
                          : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) != 0) {
    exit(3);
  }
}

static void* Idle(void* unused) {
  pause();
  return unused;
}

int main(int argc, char** argv) {
  const char* way = argc > 2 ? argv[1] : "";
  pthread_t thread;
  int status = 0;
  if (strstr(way, "_threads")) pthread_create(&thread, NULL, Idle, NULL);
  if (strstr(way, "_child") && fork() != 0) return wait(&status) < 0 || status != 0;
  const int is_early = strstr(way, "_early") != NULL;
  if (is_early) Confine(way, argv[2]);
  unsigned long* volatile original = malloc(kSize);
  for (size_t i = 0; i < kSize / sizeof *original; i++) original[i] = i * 0x9E3779B97F4A7C15UL;
  if (argc > 2 && !is_early) Confine(way, argv[2]);
  if (argc > 3) return execvp(argv[3], argv + 3);
  unsigned long* volatile copy = malloc(kSize);
  memcpy(copy, original, kSize);  // culprit
  usleep(200000);
  puts(memcmp(copy, original, kSize) == 0 ? "equal" : "different");
  free(copy);
}
