// A library for LD_PRELOAD that wraps malloc, and says at the end how many large blocks it saw.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

static int large;

void* malloc(size_t size) {
  static void* (*next)(size_t);
  if (!next) next = dlsym(RTLD_NEXT, "malloc");
  large += size >= 32 << 20;
  return next(size);
}

__attribute__((destructor)) static void Tell(void) {
  if (large) printf("%d large blocks\n", large);
}
