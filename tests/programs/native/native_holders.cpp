// Leaks, cycles and their mended twins, for --native-holders. The argument names the scenario.
// A line that ends in "leak N" or "cycle N" allocates N MiB that must be reported as that. The
// marks are model-labelled, from the sizes in the code.

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

constexpr size_t kMiB = 1 << 20;

std::map<std::string, void (*)()>& Scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define SCENARIO(name)                                            \
  void name();                                                    \
  const bool has_##name = (Scenarios()[#name] = name) != nullptr; \
  [[gnu::noinline]] void name()

// Gives each block contents of its own, and keeps the compiler from dropping it.
template <typename T>
T* Use(T* block, size_t size) {
  static std::atomic<int> fills;
  std::memset(static_cast<void*>(block), ++fills, size);
  asm volatile("" : : "r"(block) : "memory");
  return block;
}

void SleepBriefly() { usleep(30'000); }

namespace app {

struct Stage {
  std::string name = "stage";
  std::vector<char> data;
  std::shared_ptr<Stage> next;
  std::weak_ptr<Stage> weak_next;
  std::function<void()> on_done;
};

struct Tree : std::enable_shared_from_this<Tree> {
  std::vector<char> data;
  std::map<int, int> index = {{1, 2}, {3, 4}};
  std::vector<std::shared_ptr<Tree>> children;
  std::shared_ptr<Tree> parent;
  std::weak_ptr<Tree> weak_parent;
};

struct Model {
  virtual ~Model() = default;
  int layers = 2;
  std::vector<char> weights;
};

struct Link {
  Link* next;
  char bytes[120];
};

std::unique_ptr<Model> loaded;
void* volatile kept;
thread_local void* volatile scratch;

}  // namespace app

using app::Link;
using app::Stage;
using app::Tree;

SCENARIO(lost_buffers) {
  for (int i = 0; i < 4; ++i) Use(std::malloc(4 * kMiB), 4 * kMiB);  // leak 16
}

SCENARIO(clean_freed_buffers) {
  for (int i = 0; i < 4; ++i) std::free(Use(std::malloc(4 * kMiB), 4 * kMiB));
}

SCENARIO(lost_owner) {
  auto* model = new app::Model;
  model->weights.resize(12 * kMiB);  // leak 12
  Use(model->weights.data(), 1);
}

SCENARIO(lost_small_blocks) {
  for (size_t i = 0; i < 24 * kMiB / 128; ++i) Use(new Link, sizeof(Link));  // leak 24
}

SCENARIO(clean_long_list) {
  for (size_t i = 0; i < 24 * kMiB / 128; ++i)
    app::kept = new Link{static_cast<Link*>(app::kept), {}};
}

// Its nodes point at each other, but no count keeps them.
SCENARIO(lost_ring_of_plain_pointers) {
  auto* list = new std::list<std::vector<char>>(3);
  for (auto& each : *list) each.resize(4 * kMiB);  // leak 12
  Use(list->front().data(), 1);
}

SCENARIO(lost_tree_with_weak_parents) {
  auto* root = new std::shared_ptr<Tree>(std::make_shared<Tree>());
  const auto& child = (*root)->children.emplace_back(std::make_shared<Tree>());
  child->weak_parent = *root;
  child->data.resize(10 * kMiB);  // leak 10
  Use(child->data.data(), 1);
}

SCENARIO(lost_in_an_ended_thread) {
  std::thread([] {
    void* volatile block = Use(std::malloc(9 * kMiB), 9 * kMiB);  // leak 9
    static_cast<void>(block);
  }).join();
}

SCENARIO(lost_before_a_fork) {
  Use(std::malloc(9 * kMiB), 9 * kMiB);  // leak 9
  if (fork() == 0) {
    std::free(Use(std::malloc(kMiB), kMiB));
    std::exit(0);
  }
  wait(nullptr);
}

SCENARIO(two_stages) {
  auto first = std::make_shared<Stage>();
  first->next = std::make_shared<Stage>();
  first->next->next = first;
  first->next->data.resize(16 * kMiB);  // cycle 16
  Use(first->next->data.data(), 1);
}

SCENARIO(clean_two_stages) {
  auto first = std::make_shared<Stage>();
  first->next = std::make_shared<Stage>();
  first->next->weak_next = first;
  first->next->data.resize(16 * kMiB);
  Use(first->next->data.data(), 1);
}

SCENARIO(callback_holds_its_owner) {
  for (int i = 0; i < 3; ++i) {
    const std::shared_ptr<Stage> stage(new Stage);
    stage->data.resize(4 * kMiB);  // cycle 12
    stage->on_done = [stage] { Use(stage->data.data(), 1); };
    stage->on_done();
  }
}

SCENARIO(strong_parents) {
  auto root = std::make_shared<Tree>();
  for (int i = 0; i < 5; ++i) {
    const auto& child = root->children.emplace_back(std::make_shared<Tree>());
    child->parent = root;
    child->data.resize(2 * kMiB);  // cycle 10
    Use(child->data.data(), 1);
  }
}

// The frame still has the bits of the pointer when the scan comes.
SCENARIO(cycle_with_leftovers_on_the_stack) {
  void* volatile leftover = nullptr;
  {
    auto stage = std::make_shared<Stage>();
    stage->next = stage;
    stage->data.resize(11 * kMiB);  // cycle 11
    leftover = stage.get();
  }
  _exit(leftover == nullptr ? 1 : 0);
}

SCENARIO(clean_ring_that_a_local_owns) {
  auto stage = std::make_shared<Stage>();
  stage->next = stage;
  stage->data.resize(11 * kMiB);
  volatile auto* handle = &stage;
  asm volatile("" : : "r"(handle) : "memory");
  _exit(0);
}

// The vector's spare room still points at the child.
SCENARIO(clean_ring_that_was_cut) {
  auto child = std::make_shared<Tree>();
  child->parent = std::make_shared<Tree>();
  child->parent->children.push_back(child);
  child->parent->children.clear();
  child->data.resize(11 * kMiB);
  asm volatile("" : : "r"(&child) : "memory");
  _exit(0);
}

SCENARIO(clean_odd_pointers) {
  static char* volatile interior = Use(new char[9 * kMiB], 9 * kMiB) + 4097;
  static volatile uintptr_t tagged =
      reinterpret_cast<uintptr_t>(Use(new char[9 * kMiB], 9 * kMiB)) | (uintptr_t{0xab} << 56) | 1;
  auto** mapped = static_cast<void**>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mapped[7] = Use(new char[9 * kMiB], 9 * kMiB);
  app::scratch = Use(new char[9 * kMiB], 9 * kMiB);
  auto** table = static_cast<void**>(std::malloc(16));
  table[1] = Use(new char[9 * kMiB], 9 * kMiB);
  for (size_t size = 32; size < 4 * kMiB; size *= 3)
    table = static_cast<void**>(std::realloc(table, size));
  app::kept = table;
  static_cast<void>(interior);
  static_cast<void>(tagged);
}

#ifdef __aarch64__
#define KEPT_BY_CALLS "x28"
#else
#define KEPT_BY_CALLS "r15"
#endif

// Each block's only pointer is in a register of a thread that never ends.
SCENARIO(clean_held_in_registers) {
  static std::atomic<int> ready;
  for (const bool spins : {false, true}) {
    std::thread([spins] {
      register uintptr_t block asm(KEPT_BY_CALLS) =
          ~reinterpret_cast<uintptr_t>(Use(std::malloc(9 * kMiB), 9 * kMiB));
      asm volatile("" : "+r"(block));
      const int poller = epoll_create1(0);
      block = ~block;
      ++ready;
      for (epoll_event event{}; spins || epoll_wait(poller, &event, 1, -1) == 0;)
        asm volatile("" : "+r"(block));
      std::puts("the wait was interrupted");
      asm volatile("" : : "r"(block));
    }).detach();
  }
  while (ready < 2) SleepBriefly();
  SleepBriefly();
}

SCENARIO(clean_threads_pass_blocks_round) {
  static std::atomic<std::vector<char>*> slot;
  for (int i = 0; i < 3; ++i) {
    std::thread([] {
      for (size_t size = 1;; size = (size * 7 % 100'003) + 1) {
        delete slot.exchange(new std::vector<char>(size % 50 == 0 ? 9 * kMiB : size % 5000));
      }
    }).detach();
  }
  for (int i = 0; i < 5; ++i) SleepBriefly();
}

SCENARIO(clean_named_holders) {
  app::loaded = std::make_unique<app::Model>();
  app::loaded->weights.resize(24 * kMiB);
  std::vector<char> batch(10 * kMiB);
  Use(batch.data(), batch.size());
  SleepBriefly();
  Use(batch.data(), 1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  Scenarios().at(argv[1])();
}
