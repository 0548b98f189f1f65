// Allocates before any library constructor has run, and again in thread-local destructors,
// atexit handlers and the final stdio flush, after every library destructor has run.
#include <pthread.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

constexpr size_t kBig = 2 << 20;
static char source[kBig];
static void* (*volatile copy_bytes)(void*, const void*,
                                    size_t) = memcpy;  // Cannot be optimised away.
static pthread_key_t key;

static void step(const char* name) {
  char* volatile block = static_cast<char*>(malloc(kBig));
  copy_bytes(block, source, kBig);
  free(block);
  dprintf(1, "%s\n", name);
}
struct Noisy {
  const char* farewell;
  Noisy(const char* greeting, const char* last) : farewell(last) { step(greeting); }
  ~Noisy() { step(farewell); }
};

static void preinit() { step("preinit"); }
__attribute__((section(".preinit_array"), used)) static void (*preinit_entry)() = preinit;
__attribute__((constructor(101))) static void first() { step("constructor"); }
__attribute__((destructor(101))) static void last() { step("destructor"); }
static Noisy global("global built", "global destroyed");

static void on_key(void* value) {
  step("key destructor");
  if (long left = reinterpret_cast<long>(value) - 1)
    pthread_setspecific(key, reinterpret_cast<void*>(left));
}
static ssize_t on_flush(void*, const char*, size_t size) {
  step("final flush");
  return size;
}

int main() {
  pthread_key_create(&key, on_key);
  std::thread([] {
    thread_local Noisy local("thread-local built", "thread-local destroyed");
    pthread_setspecific(key, reinterpret_cast<void*>(4));
  }).join();
  atexit([] { step("atexit"); });
  fputs("pending", fopencookie(nullptr, "w", {nullptr, on_flush, nullptr, nullptr}));
  return 4;
}
