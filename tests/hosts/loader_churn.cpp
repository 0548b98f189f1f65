// Loads and unloads a library while other threads throw exceptions, allocate, and allocate inside
// dl_iterate_phdr. Unwinding or naming symbols under a lock inverts the loader's lock order.
#include <dlfcn.h>
#include <link.h>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

static std::atomic<bool> stop;

static void allocate() {
  void* volatile block = malloc(2 << 20);
  free(block);
}
static void walk() {
  dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return allocate(), 0; }, nullptr);
}
static void throw_and_catch() {
  struct Guard {
    ~Guard() { allocate(); }
  };
  try {
    Guard guard;
    throw std::runtime_error("expected");
  } catch (const std::runtime_error&) {
  }
}

int main() {
  std::vector<std::thread> threads;
  for (auto job : {walk, throw_and_catch, allocate})
    threads.emplace_back([job] {
      for (int i = 1; !stop; i++) {
        job();
        if (i % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    });
  int loaded = 0;
  for (int i = 0; i < 500; i++) {
    void* library = dlopen("libresolv.so.2", RTLD_NOW);
    if (library) loaded += dlclose(library) == 0;
  }
  stop = true;
  for (auto& thread : threads) thread.join();
  printf("loaded and unloaded: %d\n", loaded);
  return loaded != 500;
}
