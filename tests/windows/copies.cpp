// Ways for a Windows program to hold bytes twice, one for each route into the hooks, and their
// clean twins. A line that ends in "// N MiB twice" must be blamed for that much. Nothing else may
// be found.

#include <malloc.h>

#include <cstdlib>
#include <cstring>

#include "scenarios.h"

namespace {

using CopyFunction = void*(void*, const void*, size_t);

char* Block() { return static_cast<char*>(std::malloc(kSize)); }

void Touch(const volatile char* view) {
  for (size_t i = 0; i < kSize; i += 4096) view[i];
}

void Hold(char* copy, char* original) {
  std::memcpy(copy, original, kSize);
  SleepHolding(copy, original);
}

}  // namespace

SCENARIO(view_and_copy) {
  char* view = View();
  char* copy = Block();
  std::memcpy(copy, view, kSize);  // 16 MiB twice
  SleepHolding(view, copy);
}

SCENARIO(copy_on_write_view_from_an_offset) {
  char* view = View(FILE_MAP_COPY, 4 * kMiB);
  char* copy = Pages();
  std::memmove(copy, view, 12 * kMiB);  // 12 MiB twice
  SleepHolding(view, copy);
  CHECK(UnmapViewOfFile(view + 4096));
}

SCENARIO(view_of_a_file_that_is_shared_with_nobody) {
  HANDLE file = OpenData(0);
  HANDLE section = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  using Map = void*(HANDLE, HANDLE, void*, ULONG64, size_t, ULONG, ULONG, void*, ULONG);
  void* view = Find<Map>("kernelbase", "MapViewOfFile3")(section, GetCurrentProcess(), nullptr, 0,
                                                         0, 0, PAGE_READONLY, nullptr, 0);
  char* copy = Block();
  std::memcpy(copy, view, kSize);  // 16 MiB twice
  SleepHolding(view, copy);
}

SCENARIO(clean_view) {
  char* view = View();
  Touch(view);
  SleepHolding(view);
}

SCENARIO(clean_copy_on_write_view) {
  char* view = View(FILE_MAP_COPY);
  Touch(view);
  SleepHolding(view);
}

SCENARIO(clean_view_copied_and_dropped_in_pieces) {
  HANDLE section = CreateFileMappingW(OpenData(), nullptr, PAGE_READONLY, 0, 0, nullptr);
  char* copy = Block();
  for (DWORD at = 0; at < kSize; at += kMiB) {
    void* view = MapViewOfFile(section, FILE_MAP_READ, 0, at, kMiB);
    std::memcpy(copy + at, view, kMiB);
    UnmapViewOfFile(view);
  }
  SleepHolding(copy);
}

SCENARIO(shared_memory) {
  HANDLE section =
      CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, 0, kSize, nullptr);
  char* original = Fill(MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0));
  char* copy = Block();
  std::memcpy(copy, original, kSize);  // 16 MiB twice
  SleepHolding(original, copy);
}

SCENARIO(read_twice) {
  HANDLE file = OpenData();
  char* first = Block();
  char* second = Block();
  DWORD count = 0;
  OVERLAPPED start{};
  ReadFile(file, first, kSize, &count, nullptr);
  ReadFile(file, second, kSize, &count, &start);  // 16 MiB twice
  SleepHolding(first, second);
}

SCENARIO(overlapped_read_beside_a_view) {
  char* view = View();
  HANDLE file = CreateFileW(L"d\u00e4ta.bin", GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING,
                            FILE_FLAG_OVERLAPPED, nullptr);
  char* copy = Block();
  DWORD count = 0;
  OVERLAPPED request{};
  Touch(view);
  ReadFile(file, copy, kSize, nullptr, &request);  // 16 MiB twice
  CHECK(GetOverlappedResult(file, &request, &count, TRUE) && count == kSize);
  SleepHolding(view, copy);
}

SCENARIO(fread_and_copy) {
  CloseHandle(OpenData());
  FILE* stream = _wfopen(L"d\u00e4ta.bin", L"rb");
  char* original = new char[kSize];
  CHECK(std::fread(original, 1, kSize, stream) == kSize);
  char* copy = static_cast<char*>(_aligned_malloc(kSize, 4096));
  memcpy_s(copy, kSize, original, kSize);  // 16 MiB twice
  SleepHolding(original, copy);
}

SCENARIO(both_runtimes) {
  char* original = Fill(std::calloc(kSize, 1));
  void* copy = Find<void*(size_t)>("ucrtbase", "malloc")(kSize);
  auto* move = Find<CopyFunction>("ucrtbase", "memmove");
  move(copy, original, kSize);  // 16 MiB twice
  SleepHolding(original, copy);
  Find<void(void*)>("ucrtbase", "free")(copy);
  std::free(original);
}

SCENARIO(heaps_by_look_up) {
  char* original = Fill(LocalAlloc(LMEM_FIXED, kSize));
  void* copy =
      Find<void*(HANDLE, DWORD, size_t)>("kernel32", "HeapAlloc")(GetProcessHeap(), 0, kSize);
  auto* move = Find<CopyFunction>("ntdll", "RtlMoveMemory");
  move(copy, original, kSize);  // 16 MiB twice
  SleepHolding(original, copy);
}

SCENARIO(copy_survives_realloc) {
  char* original = Fill(Block());
  char* copy = Block();
  std::memcpy(copy, original, kSize);  // 16 MiB twice
  copy = static_cast<char*>(std::realloc(copy, 3 * kSize));
  SleepHolding(original, copy);
}

SCENARIO(pages_by_look_up) {
  char* original = Fill(Find<decltype(VirtualAlloc)>("kernel32", "VirtualAlloc")(
      nullptr, kSize, MEM_COMMIT, PAGE_READWRITE));
  using Allocate = void*(HANDLE, void*, size_t, ULONG, ULONG, void*, ULONG);
  void* copy = Find<Allocate>("kernelbase", "VirtualAlloc2")(
      GetCurrentProcess(), nullptr, kSize, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE, nullptr, 0);
  std::memcpy(copy, original, kSize);  // 16 MiB twice
  SleepHolding(original, copy);
}

SCENARIO(commit_in_a_reservation) {
  char* space = Pages(MEM_RESERVE, 16 * kSize);
  char* original = Fill(Pages(MEM_COMMIT, kSize, space));
  char* copy = Pages(MEM_COMMIT, kSize, space + (4 * kSize));
  std::memcpy(copy, original, kSize);  // 16 MiB twice
  Pages(MEM_COMMIT, kSize, copy);      // Again, which changes nothing.
  SleepHolding(original, copy);
  CHECK(!VirtualFree(space, kSize, MEM_DECOMMIT | MEM_RELEASE));
  CHECK(VirtualFree(space, 0, MEM_RELEASE));
}

// In these, the overlap is brief and the peak comes later.
template <typename Drop>
static void CopyAndDrop(char* original, Drop drop) {
  char* copy = Block();
  std::memcpy(copy, Fill(original), kSize);
  drop();
  SleepHolding(copy, Fill(std::malloc(3 * kSize), 3 * kSize));
}

SCENARIO(clean_original_decommitted) {
  char* original = Pages(MEM_COMMIT, kSize, Pages(MEM_RESERVE, 4 * kSize));
  CopyAndDrop(original, [&] { CHECK(VirtualFree(original, kSize, MEM_DECOMMIT)); });
}

SCENARIO(clean_original_reset) {
  char* original = Pages();
  CopyAndDrop(original, [&] { Fill(Pages(MEM_RESET, kSize, original)); });
}

SCENARIO(clean_heap_destroyed) {
  HANDLE heap = HeapCreate(0, 0, 0);
  CopyAndDrop(static_cast<char*>(HeapAlloc(heap, 0, kSize)), [&] { CHECK(HeapDestroy(heap)); });
}

// What an allocator has taken back cannot be told from what is in use.
SCENARIO(clean_pool_of_an_allocator) {
  char* pool = Pages(MEM_RESERVE, 4 * kSize, reinterpret_cast<void*>(uint64_t{1} << 42));
  Hold(Pages(MEM_COMMIT, kSize, pool), Fill(Block()));
}

SCENARIO(block_from_a_late_librarys_start) {
  char* original = Fill(Find<void*()>("plugin", "MadeAtStart")());
  char* copy = Block();
  std::memcpy(copy, original, kSize);  // 16 MiB twice
  SleepHolding(original, copy);
}

SCENARIO(delay_loaded_copy) {
  char* original = Fill(Block());
  SleepHolding(original, Find<void*(const void*, size_t)>("plugin", "Duplicate")(original, kSize));
}

SCENARIO(terminated) {
  char* view = View();
  char* copy = Block();
  std::memcpy(copy, view, kSize);  // the last copy
  SleepHolding(view, copy);
  SetEvent(OpenEventA(EVENT_MODIFY_STATE, FALSE, "copied"));
  Sleep(INFINITE);
}

SCENARIO(terminates_its_child) {
  HANDLE copied = CreateEventA(nullptr, FALSE, FALSE, "copied");
  const PROCESS_INFORMATION child = Start(Self("terminated"));
  WaitForSingleObject(copied, INFINITE);
  CHECK(TerminateProcess(child.hProcess, 9) && Wait(child) == 9);
}

SCENARIO(child_with_its_own_variables) {
  const PROCESS_INFORMATION child = Start(Self("sees_no_variables"), CREATE_SUSPENDED, "ONE=1\0");
  CHECK(ResumeThread(child.hThread) == 1 && Wait(child) == 0);
}

SCENARIO(sees_no_variables) {
  for (char** each = environ; *each != nullptr; ++each) CHECK(!std::strstr(*each, "WHOHOLDS_"));
  Hold(Block(), Fill(Block()));
}

SCENARIO(grandchild_through_the_shell) {
  CHECK(std::system(Self("sees_no_variables").c_str()) == 0);
}

SCENARIO(charges) {
  char* space = Pages(MEM_RESERVE, 64 * kSize);
  VirtualAlloc(space, 4 * kSize, MEM_COMMIT, PAGE_READWRITE);  // charges 48 MiB
  CHECK(VirtualFree(space, kSize, MEM_DECOMMIT));
  Keep(View(FILE_MAP_READ));
  HANDLE file = CreateFileW(L"d\u00e4ta.bin", GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING,
                            0, nullptr);
  HANDLE section = CreateFileMappingW(file, nullptr, PAGE_WRITECOPY, 0, 0, nullptr);
  void* view = MapViewOfFile(section, FILE_MAP_COPY, 0, 0, 0);  // charges 16 MiB
  char* block = new char[2 * kSize];                            // charges 32 MiB
  Keep(view, block);
  delete[] block;
  CHECK(UnmapViewOfFile(view) && VirtualFree(space, 0, MEM_RELEASE));
  Keep(Pages(MEM_COMMIT, 5 * kSize));  // Less than all that went, so no new peak.
}

int main(int argc, char** argv) { return RunScenarios(argc, argv); }
