// Ways for a native program to hold bytes twice, and their clean twins. The argument picks one.
//
// A line that ends in "// N MiB twice" must be blamed for that much. Nothing else may be found.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kSize = 32 * kMiB;
// The compiler must not know it, or it would choose no checked function.
volatile size_t unknown_size = kSize;

std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name)                                                   \
  void Run_##name();                                                     \
  const bool known_##name = scenarios.emplace(#name, Run_##name).second; \
  void Run_##name()

void Check(bool ok) {
  if (!ok) std::abort();
}

// Keeps the compiler from dropping what nothing reads.
template <typename... Pointers>
void SleepHolding(Pointers*... kept) {
  const void* all[] = {kept..., nullptr};
  asm volatile("" : : "r"(all) : "memory");
  usleep(150'000);
  asm volatile("" : : "r"(all) : "memory");
}

char* Fill(void* block, size_t size = kSize) {
  static uint64_t state = 88172645463325252U;
  for (size_t i = 0; i < size / 8; ++i) {
    state ^= state << 13;
    state ^= state >> 7;
    static_cast<uint64_t*>(block)[i] = state ^= state << 17;
  }
  return static_cast<char*>(block);
}

char* Map(size_t size = kSize, void* at = nullptr) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0);
  return static_cast<char*>(mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0));
}

int OpenData() {
  std::vector<char> chunk(kMiB);
  std::ofstream out("data.bin");
  for (size_t i = 0; i < kSize / kMiB; ++i) out.write(Fill(chunk.data(), kMiB), kMiB);
  out.close();
  return open("data.bin", O_RDONLY);
}

char* ReadData(int fd) {
  char* data = new char[kSize];
  Check(pread(fd, data, kSize, 0) == kSize);
  return data;
}

// A copy that is younger than an earlier, higher peak counts only if it lasts.
void RaisePeak() { munmap(Fill(Map(4 * kSize), 4 * kSize), 4 * kSize); }

SCENARIO(inlined) {
  const auto duplicate = [](const char* data) __attribute__((always_inline)) {
    char* copy = new char[kSize];
    std::copy_n(data, kSize, copy);  // 32 MiB twice
    return copy;
  };
  char* data = Fill(new char[kSize]);
  SleepHolding(data, duplicate(data));
}

SCENARIO(vector_by_value) {
  std::vector<float> data(kSize / 4);
  Fill(data.data());
  const std::vector<float> copy = data;  // 32 MiB twice
  SleepHolding(data.data(), copy.data());
}

SCENARIO(vector_widened) {
  std::vector<int16_t> data(kSize / 4);
  Fill(data.data(), kSize / 2);
  const std::vector<float> copy(data.begin(), data.end());  // 32 MiB twice
  SleepHolding(data.data(), copy.data());
}

SCENARIO(row_by_row) {
  char* data = Fill(std::malloc(kSize));
  char* copy = static_cast<char*>(std::aligned_alloc(64, kSize));  // 32 MiB twice
  const size_t row = unknown_size / 8192;
  for (size_t at = 0; at < kSize; at += row) std::memcpy(copy + at, data + at, row);
  SleepHolding(data, copy);
}

SCENARIO(checked_memcpy) {
  char* data = Fill(std::malloc(kSize));
  void* copy = std::malloc(kSize);
  std::memcpy(copy, data, unknown_size);  // 32 MiB twice
  SleepHolding(data, copy);
}

SCENARIO(checked_fread) {
  const int fd = OpenData();
  char* data = ReadData(fd);
  void* copy = std::malloc(kSize);
  Check(std::fread(copy, 1, unknown_size, fdopen(fd, "r")) == kSize);  // 32 MiB twice
  SleepHolding(data, copy);
}

SCENARIO(checked_pread) {
  const int fd = OpenData();
  char* data = ReadData(fd);
  void* copy = std::malloc(kSize);
  Check(pread(fd, copy, unknown_size, 0) == kSize);  // 32 MiB twice
  SleepHolding(data, copy);
}

SCENARIO(readv) {
  const int fd = OpenData();
  char* data = ReadData(fd);
  const iovec halves[] = {{std::malloc(kSize / 2), kSize / 2}, {Map(kSize / 2), kSize / 2}};
  Check(readv(fd, halves, 2) == kSize);  // 32 MiB twice
  SleepHolding(data, halves);
}

SCENARIO(stream) {
  char* data = ReadData(OpenData());
  std::string copy(kSize, '\0');
  std::ifstream("data.bin").read(copy.data(), kSize);  // 32 MiB twice
  SleepHolding(data, copy.data());
}

SCENARIO(moved_by_mremap) {
  char* data = Fill(Map());
  void* copy = std::memcpy(Map(), data, unknown_size);  // 32 MiB twice
  SleepHolding(data, mremap(copy, kSize, 2 * kSize, MREMAP_MAYMOVE | MREMAP_FIXED, Map(2 * kSize)));
}

SCENARIO(half_unmapped) {
  RaisePeak();
  char* data = Fill(Map());
  void* copy = std::memcpy(Map(), data, unknown_size);  // 16 MiB twice
  munmap(data + (8 * kMiB), 16 * kMiB);
  SleepHolding(data, copy);
}

SCENARIO(half_replaced) {
  RaisePeak();
  char* data = Fill(Map());
  void* copy = std::memcpy(Map(), data, unknown_size);  // 16 MiB twice
  SleepHolding(Fill(Map(16 * kMiB, data), 16 * kMiB), copy);
}

SCENARIO(in_a_thread) {
  char* data = Fill(new char[kSize]);
  char* copy = new char[kSize];
  std::thread([=] {
    SleepHolding(std::memmove(copy, data, unknown_size));  // 32 MiB twice
  }).join();
}

SCENARIO(killed_by_itself) {
  char* data = Fill(Map());
  void* copy = std::memcpy(Map(), data, unknown_size);  // 32 MiB twice
  asm volatile("" : : "r"(copy) : "memory");
  kill(getpid(), SIGKILL);
}

SCENARIO(killed_while_waiting) {
  char* data = Fill(Map());
  SleepHolding(std::memcpy(Map(), data, unknown_size));  // 32 MiB twice
  std::printf("%d\n", getpid());
  std::fflush(stdout);
  std::getchar();
}

// Takes a quarter of the pages out of the process and passes no hook, as the kernel does.
void Reclaim(void* view) { Check(syscall(SYS_madvise, view, kSize / 4, MADV_DONTNEED) == 0); }

SCENARIO(file_partly_reclaimed) {
  void* view = mmap(nullptr, kSize, PROT_READ, MAP_PRIVATE, OpenData(), 0);
  void* copy = std::memcpy(Map(), view, unknown_size);  // 32 MiB twice
  Reclaim(view);
  SleepHolding(view, copy);
}

SCENARIO(shared_memory_partly_reclaimed) {
  char* view =
      Fill(mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  void* copy = std::memcpy(Map(), view, unknown_size);  // 32 MiB twice
  Reclaim(view);
  SleepHolding(view, copy);
}

SCENARIO(clean_source_discarded) {
  RaisePeak();
  char* data = Fill(Map());
  void* copy = std::memcpy(Map(), data, unknown_size);
  madvise(data, kSize, MADV_DONTNEED);
  SleepHolding(data, copy);
}

SCENARIO(clean_file_discarded_as_it_is_copied) {
  char* view = static_cast<char*>(mmap(nullptr, kSize, PROT_READ, MAP_PRIVATE, OpenData(), 0));
  char* copy = new char[kSize];
  for (size_t at = 0; at < kSize; at += 2 * kMiB) {
    std::memcpy(copy + at, view + at, unknown_size / 16);
    madvise(view + at, 2 * kMiB, MADV_DONTNEED);
  }
  SleepHolding(view, copy);
}

SCENARIO(clean_untouched_source) {
  void* zeros = std::calloc(1, kSize);
  SleepHolding(zeros);
  SleepHolding(zeros, std::memcpy(Map(), zeros, unknown_size));
}

SCENARIO(clean_grown_by_realloc) {
  char* data = nullptr;
  for (size_t size = 0; size < 2 * kSize; size += kMiB) {
    data = static_cast<char*>(std::realloc(data, size + kMiB));
    Fill(data + size, kMiB);
  }
  SleepHolding(data);
}

SCENARIO(clean_vector_grown) {
  std::vector<uint64_t> numbers;
  for (uint64_t i = 0; i < 60 * kMiB / 8; ++i) numbers.push_back(i * 0x9e3779b97f4a7c15U);
  SleepHolding(numbers.data());
}

SCENARIO(clean_shifted_in_place) {
  char* data = Fill(Map(2 * kSize), 2 * kSize);
  SleepHolding(std::memmove(data, data + kSize, unknown_size));
}

SCENARIO(clean_source_made_unreadable_and_copy_changed) {
  char* data = Fill(Map());
  char* copy = Fill(std::memcpy(Map(), data, unknown_size));
  mprotect(data, kSize, PROT_NONE);
  SleepHolding(data, copy);
}

}  // namespace

int main(int /*count*/, char** arguments) { scenarios.at(arguments[1])(); }
