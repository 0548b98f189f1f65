/* A library that is loaded late. Its memmove is a delay-loaded import from vcruntime140. */
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static void* made_at_start;

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void* reserved) {
  (void)self;
  (void)reserved;
  if (reason == DLL_PROCESS_ATTACH) made_at_start = malloc(16 << 20);
  if (reason == DLL_PROCESS_DETACH) free(made_at_start);
  return TRUE;
}

/* Exports are numbered in the order of their names, so this is the first. */
__declspec(dllexport) void* CopyOf(const void* original, size_t size) {
  return memcpy(malloc(size), original, size);
}

__declspec(dllexport) void* MadeAtStart(void) { return made_at_start; }

__declspec(dllexport) void* Duplicate(const void* original, size_t size) {
  void* copy = malloc(size);
  memmove(copy, original, 1);    /* The first call binds the import. */
  memmove(copy, original, size); /* the delayed copy */
  return copy;
}
