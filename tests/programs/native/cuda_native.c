/* Linked with the driver. Its argument says how it ends: "leak", "reset", "fixed", "late" or
 * "full". */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kFrames = 3, kFrameSize = 4 << 20 };
static CUdeviceptr frames[kFrames];

static void FreeFrames(void) {
  for (int i = 0; i < kFrames; ++i) cuMemFree(frames[i]);
}

int main(int argc, char** argv) {
  const char* ending = argc > 1 ? argv[1] : "";
  /* It then runs after the driver has shut down, as the destructor of a global does. */
  if (strcmp(ending, "late") == 0) atexit(FreeFrames);
  CUcontext context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 1;
  for (int i = 0; i < kFrames; ++i) {
    if (cuMemAlloc(&frames[i], kFrameSize)) return 1; /* the frames */
  }
  if (fork() == 0) {
    free(calloc(1, 1 << 20));
    exit(0);
  }
  wait(NULL);
  if (strcmp(ending, "full") == 0) {
    CUdeviceptr more;
    printf("%d\n", cuMemAlloc(&more, (size_t)1 << 42)); /* the request */
  }
  usleep(250000);
  if (strcmp(ending, "fixed") == 0 || strcmp(ending, "full") == 0) FreeFrames();
  if (strcmp(ending, "reset") == 0) cuDevicePrimaryCtxReset(0);
  return 0;
}
