// Runs a program's scenarios: `NAME` in this process, `each NAME...` each in a child of its own.
#pragma once

#include <windows.h>

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

inline constexpr size_t kMiB = 1 << 20;
inline constexpr size_t kSize = 16 * kMiB;

inline std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name)                                                          \
  static void Run_##name();                                                     \
  static const bool known_##name = scenarios.emplace(#name, Run_##name).second; \
  static void Run_##name()

#define CHECK(condition)                                                                   \
  if (!(condition)) {                                                                      \
    std::fprintf(stderr, "line %d: not %s (%lu)\n", __LINE__, #condition, GetLastError()); \
    std::fflush(stderr);                                                                   \
    TerminateProcess(GetCurrentProcess(), 1);                                              \
  }

// Keeps the compiler from dropping what nothing reads.
template <typename... Pointers>
void Keep(Pointers*... kept) {
  const void* all[] = {kept..., nullptr};
  asm volatile("" : : "r"(all) : "memory");
}

// Long enough for an overlap to count as lasting.
template <typename... Pointers>
void SleepHolding(Pointers*... kept) {
  Keep(kept...);
  Sleep(150);
  Keep(kept...);
}

inline char* Fill(void* block, size_t size = kSize) {
  static thread_local uint64_t state = 88172645463325252U + GetCurrentThreadId();
  CHECK(block != nullptr);
  for (size_t i = 0; i < size / 8; ++i) {
    state ^= state << 13;
    state ^= state >> 7;
    static_cast<uint64_t*>(block)[i] = state ^= state << 17;
  }
  return static_cast<char*>(block);
}

inline char* Pages(DWORD type = MEM_RESERVE | MEM_COMMIT, size_t size = kSize, void* at = nullptr) {
  void* pages = VirtualAlloc(at, size, type, PAGE_READWRITE);
  CHECK(pages != nullptr);
  return static_cast<char*>(pages);
}

template <typename Signature>
Signature* Find(const char* library, const char* symbol) {
  void* function = reinterpret_cast<void*>(GetProcAddress(LoadLibraryA(library), symbol));
  CHECK(function != nullptr);
  return reinterpret_cast<Signature*>(function);
}

inline HANDLE OpenData(DWORD sharing = FILE_SHARE_READ, DWORD flags = 0) {
  HANDLE file = CreateFileW(L"d\u00e4ta.bin", GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, 0, nullptr);
  std::vector<char> chunk(kMiB);
  DWORD written = 0;
  for (size_t i = 0; i < kSize / kMiB; ++i)
    CHECK(WriteFile(file, Fill(chunk.data(), kMiB), kMiB, &written, nullptr));
  CloseHandle(file);
  return CreateFileW(L"d\u00e4ta.bin", GENERIC_READ, sharing, nullptr, OPEN_EXISTING, flags,
                     nullptr);
}

// Both handles are closed before anything reads the view.
inline char* View(DWORD access = FILE_MAP_READ, DWORD offset = 0) {
  HANDLE file = OpenData();
  HANDLE section = CreateFileMappingW(file, nullptr, PAGE_WRITECOPY, 0, 0, nullptr);
  CloseHandle(file);
  void* view = MapViewOfFile(section, access, 0, offset, 0);
  CloseHandle(section);
  CHECK(view != nullptr);
  return static_cast<char*>(view);
}

// The child's handle stays open, so that no later one gets its id.
inline PROCESS_INFORMATION Start(std::string line, DWORD flags = 0,
                                 const char* variables = nullptr) {
  STARTUPINFOA start{};
  start.cb = sizeof start;
  PROCESS_INFORMATION child{};
  CHECK(CreateProcessA(nullptr, line.data(), nullptr, nullptr, TRUE, flags,
                       const_cast<char*>(variables), nullptr, &start, &child));
  return child;
}

inline DWORD Wait(const PROCESS_INFORMATION& child) {
  DWORD status = 0;
  WaitForSingleObject(child.hProcess, INFINITE);
  GetExitCodeProcess(child.hProcess, &status);
  return status;
}

inline std::string Self(const std::string& scenario) {
  char path[MAX_PATH];
  GetModuleFileNameA(nullptr, path, sizeof path);
  return '"' + std::string(path) + "\" " + scenario;
}

// Prints the name, id and exit code of each child.
inline int RunScenarios(int argc, char** argv) {
  if (argc == 2) scenarios.at(argv[1])();
  for (int i = 2; i < argc; ++i) {
    const PROCESS_INFORMATION child = Start(Self(argv[i]));
    std::printf("%s %lu %lu\n", argv[i], child.dwProcessId, Wait(child));
  }
  return 0;
}
