// The functions that the libc hooks forward to: the next definition of each, which may be another
// allocator's.
#pragma once

#include <spawn.h>
#include <sys/select.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <ctime>

// clang-format off
#define WHOHOLDS_LIBC_FUNCTIONS(X) \
  X(malloc, void*(size_t)) \
  X(calloc, void*(size_t, size_t)) \
  X(realloc, void*(void*, size_t)) \
  X(reallocarray, void*(void*, size_t, size_t)) \
  X(free, void(void*)) \
  X(posix_memalign, int(void**, size_t, size_t)) \
  X(aligned_alloc, void*(size_t, size_t)) \
  X(memalign, void*(size_t, size_t)) \
  X(valloc, void*(size_t)) \
  X(pvalloc, void*(size_t)) \
  X(mmap, void*(void*, size_t, int, int, int, off_t)) \
  X(mremap, void*(void*, size_t, size_t, int, ...)) \
  X(munmap, int(void*, size_t)) \
  X(madvise, int(void*, size_t, int)) \
  X(memcpy, void*(void*, const void*, size_t)) \
  X(memmove, void*(void*, const void*, size_t)) \
  X(mempcpy, void*(void*, const void*, size_t)) \
  X(__memcpy_chk, void*(void*, const void*, size_t, size_t)) \
  X(__memmove_chk, void*(void*, const void*, size_t, size_t)) \
  X(__mempcpy_chk, void*(void*, const void*, size_t, size_t)) \
  X(read, ssize_t(int, void*, size_t)) \
  X(__read_chk, ssize_t(int, void*, size_t, size_t)) \
  X(pread, ssize_t(int, void*, size_t, off_t)) \
  X(__pread_chk, ssize_t(int, void*, size_t, off_t, size_t)) \
  X(readv, ssize_t(int, const iovec*, int)) \
  X(preadv, ssize_t(int, const iovec*, int, off_t)) \
  X(preadv2, ssize_t(int, const iovec*, int, off_t, int)) \
  X(fread, size_t(void*, size_t, size_t, FILE*)) \
  X(fread_unlocked, size_t(void*, size_t, size_t, FILE*)) \
  X(__fread_chk, size_t(void*, size_t, size_t, size_t, FILE*)) \
  X(__fread_unlocked_chk, size_t(void*, size_t, size_t, size_t, FILE*)) \
  X(execve, int(const char*, char* const*, char* const*)) \
  X(execvpe, int(const char*, char* const*, char* const*)) \
  X(fexecve, int(int, char* const*, char* const*)) \
  X(execveat, int(int, const char*, char* const*, char* const*, int)) \
  X(posix_spawn, Spawn) \
  X(posix_spawnp, Spawn) \
  X(system, int(const char*)) \
  X(popen, FILE*(const char*, const char*)) \
  X(_exit, void(int)) \
  X(quick_exit, void(int)) \
  X(fork, pid_t()) \
  X(kill, int(pid_t, int)) \
  X(sigaction, int(int, const struct ::sigaction*, struct ::sigaction*)) \
  X(__sigaction, int(int, const struct ::sigaction*, struct ::sigaction*)) \
  X(bsd_signal, sighandler_t(int, sighandler_t)) \
  X(__sysv_signal, sighandler_t(int, sighandler_t)) \
  X(pthread_setcanceltype, int(int, int*)) \
  X(signal, sighandler_t(int, sighandler_t)) \
  X(sysv_signal, sighandler_t(int, sighandler_t)) \
  X(sigset, sighandler_t(int, sighandler_t)) \
  X(prctl, int(int, ...)) \
  X(syscall, long(long, ...)) \
  X(dlclose, int(void*)) \
  X(dlsym, Lookup) \
  X(getenv, char*(const char*)) \
  X(secure_getenv, char*(const char*)) \
  X(nanosleep, int(const timespec*, timespec*)) \
  X(clock_nanosleep, int(clockid_t, int, const timespec*, timespec*)) \
  X(usleep, int(useconds_t)) \
  X(sleep, unsigned(unsigned)) \
  X(select, int(int, fd_set*, fd_set*, fd_set*, timeval*))
// clang-format on

namespace whoholds::hooks::real {

using Lookup = void*(void*, const char*);
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                  char* const*, char* const*);

// Looks all of them up. Not by dlsym, which before glibc 2.34 calls calloc, and which erases an
// error that the host has yet to read.
void FindAll();

template <typename Signature>
struct Function {
  // Only the loader's calls, and those of libraries that start earlier, come before FindAll.
  template <typename... Arguments>
  [[gnu::noinline, gnu::cold]] auto CallEarly(Arguments... arguments) const {
    FindAll();
    return address.load(std::memory_order_relaxed)(arguments...);
  }

  template <typename... Arguments>
  auto operator()(Arguments... arguments) const {
    Signature* function = address.load(std::memory_order_relaxed);
    return function != nullptr ? function(arguments...) : CallEarly(arguments...);
  }

  std::atomic<Signature*> address{nullptr};
};

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define WHOHOLDS_DECLARE(name, ...) inline constinit Function<__VA_ARGS__> name;
WHOHOLDS_LIBC_FUNCTIONS(WHOHOLDS_DECLARE)
#undef WHOHOLDS_DECLARE
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

// The same for operator new and delete, which not every host has.
void FindOperators();

}  // namespace whoholds::hooks::real
