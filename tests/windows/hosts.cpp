// Programs that a careless shim would crash, hang or change. Each checks itself.

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "scenarios.h"

namespace {

constexpr size_t kPiece = 256 << 10;

void Churn() {
  char* first = Fill(std::malloc(kPiece), kPiece);
  char* second = Pages(MEM_COMMIT, kPiece);
  std::memcpy(second, first, kPiece);
  first = static_cast<char*>(std::realloc(first, 2 * kPiece));
  CHECK(std::memcmp(first, second, kPiece) == 0);
  std::free(first);
  CHECK(VirtualFree(second, 0, MEM_RELEASE));
}

DWORD WINAPI ChurnForEver(void* /*unused*/) {
  while (true) Churn();
}

// It leaves the hooks about 6 KiB of a stack that cannot grow.
void WINAPI ChurnAtTheBottom(void* main_fiber) {
  ULONG_PTR bottom = 0;
  ULONG_PTR top = 0;
  Find<void(ULONG_PTR*, ULONG_PTR*)>("kernel32", "GetCurrentThreadStackLimits")(&bottom, &top);
  const uint64_t limit = bottom + (64 << 10);
  Keep(__builtin_alloca(reinterpret_cast<uint64_t>(&top) - limit - (6 << 10)));
  DWORD before = 0;
  CHECK(VirtualAlloc(reinterpret_cast<void*>(limit - 4096), 4096, MEM_COMMIT, PAGE_READWRITE) &&
        VirtualProtect(reinterpret_cast<void*>(limit - 4096), 4096, PAGE_NOACCESS, &before));
  Churn();
  SwitchToFiber(main_fiber);
}

}  // namespace

SCENARIO(threads_and_libraries) {
  std::atomic<bool> done{false};
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      while (!done) std::thread(Churn).join();
    });
  }
  const auto load = [] {
    for (int i = 0; i < 60; ++i) {
      HMODULE library = LoadLibraryA("plugin");
      const auto duplicate = reinterpret_cast<void* (*)(const void*, size_t)>(
          reinterpret_cast<void*>(GetProcAddress(library, "Duplicate")));
      char* original = Fill(std::malloc(kPiece), kPiece);
      void* copy = duplicate(original, kPiece);
      CHECK(std::memcmp(copy, original, kPiece) == 0 && FreeLibrary(library));
      std::free(copy);
      std::free(original);
    }
  };
  std::thread other(load);
  load();
  other.join();
  done = true;
  for (std::thread& thread : threads) thread.join();
}

SCENARIO(exit_among_busy_threads) {
  LoadLibraryA("plugin");  // It frees its block when the threads are dead.
  for (int i = 0; i < 6; ++i) CreateThread(nullptr, 0, ChurnForEver, nullptr, 0, nullptr);
  Sleep(200);
}

SCENARIO(last_error_and_errno) {
  HANDLE file = OpenData();
  DWORD count = 0;
  SetLastError(1234);
  errno = 56;
  void* block = HeapAlloc(GetProcessHeap(), 0, kSize);
  char* pages = Pages();
  CHECK(ReadFile(file, block, kSize, &count, nullptr));
  std::memcpy(pages, block, kSize);
  SleepHolding(pages, block);
  HeapFree(GetProcessHeap(), 0, block);
  VirtualFree(pages, 0, MEM_RELEASE);
  CHECK(GetLastError() == 1234 && errno == 56);
  CHECK(!VirtualFree(pages, 0, MEM_RELEASE) && GetLastError() != 1234);
  CHECK(GetProcAddress(GetModuleHandleA("ntdll"), "NoSuchName") == nullptr &&
        GetLastError() == ERROR_PROC_NOT_FOUND);
}

SCENARIO(guard_pages_stay_armed) {
  static std::atomic<int> exceptions{0};
  AddVectoredExceptionHandler(1, [](EXCEPTION_POINTERS* /*exception*/) -> LONG {
    ++exceptions;
    return EXCEPTION_CONTINUE_EXECUTION;
  });
  char* original = Fill(Pages());
  char* copy = Pages();
  std::memcpy(copy, original, kSize);
  DWORD before = 0;
  CHECK(VirtualProtect(copy, kSize, PAGE_READWRITE | PAGE_GUARD, &before));
  CHECK(VirtualProtect(original, kSize / 2, PAGE_NOACCESS, &before));
  SleepHolding(original, copy);
  VirtualFree(original, 0, MEM_RELEASE);
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(copy, &region, sizeof region);
  CHECK(exceptions == 0 && region.RegionSize == kSize && (region.Protect & PAGE_GUARD) != 0);
}

SCENARIO(protection_changes_during_a_search) {
  char* original = Fill(Pages());
  std::atomic<bool> done{false};
  std::vector<char*> copies(12);
  for (char*& copy : copies) std::memcpy(copy = Pages(), original, kSize);
  std::thread toggler([&] {
    for (DWORD before = PAGE_NOACCESS; !done;) VirtualProtect(original, kSize, before, &before);
  });
  SleepHolding(original);
  for (char* copy : copies) VirtualFree(copy, 0, MEM_RELEASE);
  done = true;
  toggler.join();
}

SCENARIO(file_position_and_handles) {
  HANDLE file = OpenData(0);
  char* block = Pages();
  DWORD count = 0;
  CHECK(ReadFile(file, block, kMiB, &count, nullptr));
  CHECK(SetFilePointer(file, 0, nullptr, FILE_CURRENT) == kMiB);
  CloseHandle(file);
  CHECK(UnmapViewOfFile(View()) && DeleteFileW(L"d\u00e4ta.bin"));
}

SCENARIO(fiber_with_little_stack) {
  SwitchToFiber(CreateFiber(0, ChurnAtTheBottom, ConvertThreadToFiber(nullptr)));
}

SCENARIO(hole_stays_free) {
  char* hole = Pages(MEM_RESERVE, 4 * kSize);
  char* original = Fill(Pages());
  char* copy = Pages();
  VirtualFree(hole, 0, MEM_RELEASE);
  for (int i = 0; i < 3000; ++i) std::memcpy(copy + (i * 4096), original + (i * 512), 65536);
  CHECK(Pages(MEM_RESERVE, 4 * kSize, hole) == hole);
}

// More live blocks than the first views of the recording have room for.
SCENARIO(recording_grows) {
  for (int i = 0; i < 6000; ++i) Pages(MEM_COMMIT, 65536);
}

int main(int argc, char** argv) { return RunScenarios(argc, argv); }
