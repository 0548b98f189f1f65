// Builds mimalloc as one heap with no per-thread state and no footprint in the host. The shim uses
// it only under its own lock, so a thousand threads cost no more than one.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void* whoholds_heap_map(size_t size);
int whoholds_heap_call(int number, void* pages, size_t size, int advice);

// Without these two, mimalloc takes the address of one global for every thread's identity.
#undef __GLIBC__
#define __thread

#define MI_NO_GETENV  // MIMALLOC_* belongs to the host's own mimalloc.
#undef SYS_getrandom  // It starts even under a seccomp filter, and needs no strong seed.
#define atexit(function) ((void)(function))
#define pthread_key_create(key, destructor) ((void)(destructor))
#define open(...) (-1)
#define access(path, mode) (-1)
#define mmap(hint, size, protection, flags, fd, offset) whoholds_heap_map(size)
#define munmap(pages, size) whoholds_heap_call(SYS_munmap, pages, size, 0)
#define madvise(pages, size, advice) whoholds_heap_call(SYS_madvise, pages, size, advice)
#define mprotect(pages, size, access) whoholds_heap_call(SYS_mprotect, pages, size, access)

#include "src/static.c"
