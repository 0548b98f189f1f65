// copier.c on a second thread, so that the shim does what it does only where there are several.
#include <pthread.h>

#define main Copy
#include "copier.c"
#undef main

static void* Run(void* name) {
  Copy(1, name);
  return NULL;
}

int main(int argc, char** argv) {
  pthread_t thread;
  return pthread_create(&thread, NULL, Run, argv) || pthread_join(thread, NULL);
}
