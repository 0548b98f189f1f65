// What runs on several threads, for the sanitizers to watch: the tracker behind its lock and its
// lock-free filter, and analysis beside the thread that shows its progress.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "analysis/analyze.h"
#include "analysis/progress.h"
#include "analysis/run/run.h"
#include "cli/output/progress_lines.h"
#include "tracker/session.h"

// ThreadSanitizer takes any clone for a fork. The tracker's task borrows a thread that stands still
// meanwhile, so to the sanitizer it should be that thread.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);
extern "C" int CloneUnseen(int (*function)(void*), void* stack, int flags,
                           void* argument) __asm__("clone");
int CloneUnseen(int (*function)(void*), void* stack, int flags, void* argument) {
  return __clone(function, stack, flags, argument);
}

namespace whoholds {
namespace {

namespace fs = std::filesystem;
using tracker::Observe;
using tracker::Tracker;

constexpr size_t kSize = 256 * kKiB;
constexpr int kThreads = 4;
constexpr int kSteps = 400;

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// These do what the hooks do.
char* Allocate(size_t size) {
  char* block = new char[size];
  if (tracker::IsLarge(size))
    Observe([&](Tracker& t) { t.OnAllocate(Range::At(block, size), recording::Allocator::kNew); });
  return block;
}

void Free(const char* block) {
  if (tracker::followed_pointers.MayContain(block))
    Observe([&](Tracker& t) { t.OnFree(AddressOf(block)); });
  delete[] block;
}

char* Duplicate(const char* original, size_t size) {
  char* copy = Allocate(size);
  std::memcpy(copy, original, size);
  Observe([&](Tracker& t) { t.OnCopy(AddressOf(copy), AddressOf(original), size); });
  return copy;
}

char* Load(int file, bool through_mapping) {
  if (!through_mapping) {
    char* block = Allocate(kSize);
    EXPECT_EQ(pread(file, block, kSize, 0), kSize);
    Observe([&](Tracker& t) { t.OnRead(Range::At(block, kSize), file, 0); });
    return block;
  }
  auto* view = static_cast<char*>(mmap(nullptr, kSize, PROT_READ, MAP_PRIVATE, file, 0));
  Observe([&](Tracker& t) { t.OnMap(Range::At(view, kSize), {.descriptor = file}); });
  char* block = Duplicate(view, kSize);
  Observe([&](Tracker& t) { t.OnUnmap(Range::At(view, kSize)); });
  munmap(view, kSize);
  return block;
}

class ThreadsTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(folder_);
    std::string noise(kSize, '\0');
    std::ranges::generate(noise, std::mt19937(1));
    std::ofstream(folder_ / "data") << noise;
    file_ = open((folder_ / "data").c_str(), O_RDONLY);
    ASSERT_TRUE(platform::InitExclusive());
    platform::RunExclusive([&](const platform::Entry& /*entry*/) {
      recording::Options options{.output = folder_ / "out"};
      options.min_finding = kSize;
      EXPECT_EQ(tracker::StartSession(options, {"threads"}, {}), 0);
    });
  }

  void TearDown() override {
    close(file_);
    fs::remove_all(folder_);
  }

  // Blocks pass from thread to thread through the shelf. Returns how many large ones it made.
  uint64_t Churn(unsigned seed) {
    std::mt19937 random(seed);
    uint64_t made = 0;
    char* own = nullptr;
    for (int step = 0; step < kSteps; ++step) {
      for (int small = 0; small < 20; ++small) Free(Allocate(64));
      const unsigned action = own == nullptr ? random() % 2 : 2 + (random() % 3);
      if (action < 2) own = Load(file_, action == 1);
      if (action == 2) Free(std::exchange(own, Duplicate(own, kSize)));
      if (action == 3) Free(std::exchange(own, nullptr));
      if (action == 4) {
        const std::scoped_lock lock(mutex_);
        std::swap(own, shelf_[random() % shelf_.size()]);
      }
      made += action == 1 ? 2 : action < 3 ? 1 : 0;
      if (step % 100 == 0) Observe([](Tracker& t) { t.OnSleep(tracker::kSecond); });
    }
    Free(own);
    return made;
  }

  void EmptyShelf() {
    for (char*& block : shelf_) Free(std::exchange(block, nullptr));
  }

  recording::Recording End() {
    Observe([](Tracker& t) { t.OnEnd(recording::Ending::kExit); });
    platform::RunExclusive([](const platform::Entry& /*entry*/) { tracker::EndSession(); });
    return recording::ReadRecording(fs::directory_iterator(folder_ / "out")->path()).value();
  }

  const fs::path folder_ = testing::TempDir() + "whoholds-threads-" + std::to_string(getpid());
  int file_ = -1;
  std::mutex mutex_;
  std::array<char*, 8> shelf_{};
};

TEST_F(ThreadsTest, TrackerLosesNoBlockAndNoFree) {
  std::atomic<uint64_t> made = 0;
  {
    std::vector<std::jthread> threads(kThreads);
    for (int i = 0; i < kThreads; ++i) threads[i] = std::jthread([&, i] { made += Churn(i); });
  }
  EmptyShelf();
  const recording::Recording recording = End();
  EXPECT_EQ(recording.damage, "");
  EXPECT_EQ(recording.header.stop_cause, recording::StopCause::kNone);
  EXPECT_EQ(recording.header.blocks_seen, made);
  EXPECT_EQ(recording.live_blocks.size(), 0);
}

TEST_F(ThreadsTest, AnalysisRunsBesideItsProgress) {
  const char* original = Load(file_, false);
  const char* copy = Duplicate(original, kSize);
  std::this_thread::sleep_for(std::chrono::nanoseconds(2 * tracker::kLasting));
  Free(copy);
  Free(original);
  const recording::Recording recording = End();

  const cli::ProgressLines lines(false);
  const std::jthread watcher([](const std::stop_token& stop) {
    while (!stop.stop_requested() && analysis::progress.stacks_done == 0) std::this_thread::yield();
  });
  analysis::Run run({&recording, 1});
  run.CountMinorFindings();  // The copy is tiny beside a sanitizer's own memory.
  const analysis::Report report = analysis::Analyze(run, kSize);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].level, analysis::Level::kConfirmed);
  EXPECT_EQ(report.findings[0].bytes, kSize);
}

}  // namespace
}  // namespace whoholds
