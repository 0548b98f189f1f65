// What stands in for _dl_find_object before glibc 2.35, and the unwinder on this processor.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "platform/linux/loader/frame_index.h"
#include "platform/linux/loader/listed_modules.h"
#include "platform/unwind.h"

namespace whoholds::platform {
namespace {

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// Part of glibc, and loaded by nothing here.
constexpr const char* kPlugIn = "libBrokenLocale.so.1";

void ExpectListedAsByDladdr(const void* address) {
  Dl_info info{};
  link_map* entry = nullptr;
  ASSERT_NE(dladdr1(address, &info, reinterpret_cast<void**>(&entry), RTLD_DL_LINKMAP), 0);
  const Module module = ListedModuleAt(AddressOf(address)).value_or(Module{});
  EXPECT_EQ(module.range.begin, AddressOf(info.dli_fbase));
  EXPECT_EQ(module.dynamic, entry->l_ld);
  EXPECT_EQ(module.name, entry->l_name);
  EXPECT_EQ(module.frame_index, ModuleAt(AddressOf(address)).value_or(Module{}).frame_index);
}

TEST(ListedModulesTest, FindsTheProgramAndItsLibrariesAndNothingElse) {
  static const int kInProgram = 0;
  ExpectListedAsByDladdr(&kInProgram);
  ExpectListedAsByDladdr(FindHostExport("gnu_get_libc_version"));
  const std::vector<char> heap(16);
  for (const uint64_t address : {uint64_t{0}, AddressOf(heap.data()), AddressOf(&heap), UINT64_MAX})
    EXPECT_FALSE(ListedModuleAt(address));
}

TEST(ListedModulesTest, FollowsALibraryThatComesAndGoes) {
  void* library = dlopen(kPlugIn, RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const void* function = dlsym(library, "__ctype_get_mb_cur_max");
  ExpectListedAsByDladdr(function);
  dlclose(library);
  EXPECT_FALSE(ListedModuleAt(AddressOf(function)));
}

TEST(ListedModulesTest, NeedsNoLockAndSurvivesAnotherThreadsLoads) {
  std::atomic<bool> is_done{false};
  std::thread loader([&] {
    for (int i = 0; i < 300; ++i) dlclose(dlopen(kPlugIn, RTLD_NOW));
    is_done = true;
  });
  const uint64_t in_libc = AddressOf(FindHostExport("gnu_get_libc_version"));
  bool was_always_found = true;
  while (!is_done) was_always_found &= ListedModuleAt(in_libc).has_value();
  loader.join();
  EXPECT_TRUE(was_always_found);
  // This holds the list's lock while the other thread looks.
  dl_iterate_phdr(
      [](dl_phdr_info*, size_t, void* address) {
        std::thread([&] { EXPECT_TRUE(ListedModuleAt(AddressOf(address))); }).join();
        return 1;
      },
      reinterpret_cast<void*>(in_libc));
}

TEST(ListedModulesTest, AModuleIsRelocatedOnceItsDataIsReadOnly) {
  void* page =
      mmap(nullptr, PageSize(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Elf64_Phdr segment{.p_type = PT_GNU_RELRO, .p_memsz = PageSize()};
  const dl_phdr_info info{.dlpi_addr = AddressOf(page), .dlpi_phdr = &segment, .dlpi_phnum = 1};
  EXPECT_FALSE(LooksRelocated(info, {}));
  mprotect(page, PageSize(), PROT_READ);
  EXPECT_TRUE(LooksRelocated(info, {}));
  munmap(page, PageSize());
}

TEST(FrameIndexTest, FindsAFunctionButNoData) {
  const uint64_t function = AddressOf(FindHostExport("qsort"));
  EXPECT_EQ(FindFrameEntry(function + 4).value_or(FrameEntry{}).function, function);
  EXPECT_FALSE(FindFrameEntry(AddressOf(stdout)));
}

// The unwinder leaves out the frames of its own module, which here is the test's. libc's remain.
struct Unwound {
  std::vector<uint64_t> in_libc;
  bool in_signal_handler = false;
};
Unwound unwound;

void UnwindHere() {
  RunExclusive([](const Entry& entry) {
    std::array<uint64_t, 64> stack{};
    const Unwinder::Result result = Unwinder().Unwind(entry.caller, stack);
    unwound = {{stack.begin(), stack.begin() + result.depth}, result.in_signal_handler};
  });
}

TEST(UnwinderTest, PassesThroughLibcAndOnToTheStart) {
  ASSERT_TRUE(InitExclusive());
  UnwindHere();
  const std::vector<uint64_t> outer = unwound.in_libc;
  ASSERT_FALSE(outer.empty());
  dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return UnwindHere(), 1; }, nullptr);
  ASSERT_GT(unwound.in_libc.size(), outer.size());
  EXPECT_TRUE(std::equal(outer.rbegin(), outer.rend(), unwound.in_libc.rbegin()));
  EXPECT_FALSE(unwound.in_signal_handler);
}

struct Recalls {
  Unwinder unwinder;
  int count = 0;
};

[[gnu::noinline]] void CompareWithFreshWalk(Recalls& recalls) {
  RunExclusive([&](const Entry& entry) {
    std::array<uint64_t, 64> fresh{};
    std::array<uint64_t, 64> known{};
    const size_t depth = Unwinder().Unwind(entry.caller, fresh).depth;
    std::optional<Unwinder::Result> result = recalls.unwinder.Recall(entry.caller, known);
    recalls.count += result ? 1 : 0;
    if (!result) result = recalls.unwinder.Unwind(entry.caller, known);
    EXPECT_TRUE(
        std::ranges::equal(std::span(known).first(result->depth), std::span(fresh).first(depth)));
  });
}

TEST(UnwinderTest, RecallsALoopsStacksAndNoticesWhenTheyChange) {
  ASSERT_TRUE(InitExclusive());
  static Recalls recalls;
  // Both call back from libc.
  const std::array<void (*)(), 2> ways = {
      [] {
        dl_iterate_phdr(
            [](dl_phdr_info*, size_t, void*) { return CompareWithFreshWalk(recalls), 1; }, nullptr);
      },
      [] {
        std::array<int, 2> pair{};
        qsort(pair.data(), pair.size(), sizeof(int),
              [](const void*, const void*) { return CompareWithFreshWalk(recalls), 0; });
      }};
  const auto run = [&](int steps, int period) {
    recalls.count = 0;
    for (int step = 0; step < steps; ++step) ways[step / period % 2]();
    return recalls.count;
  };
  EXPECT_GE(run(100, 1), 90);
  EXPECT_GE(run(100, 7), 90);
}

TEST(UnwinderTest, StopsAtASignalsHandler) {
  ASSERT_TRUE(InitExclusive());
  const auto previous = std::signal(SIGUSR1, [](int) { UnwindHere(); });
  std::raise(SIGUSR1);
  std::signal(SIGUSR1, previous);
  EXPECT_TRUE(unwound.in_signal_handler);
}

}  // namespace
}  // namespace whoholds::platform
