// Maps a file copy-on-write and reads it. With a second argument it also holds a copy.

#include <windows.h>

#include <cstdlib>
#include <cstring>

namespace loader {

void* (*volatile copy_bytes)(void*, const void*, size_t) = std::memcpy;

[[gnu::always_inline]] inline void Duplicate(void* copy, const void* view, size_t size) {
  if (copy == nullptr) return;
  copy_bytes(copy, view, size);  // copies
}

[[gnu::noinline]] int Load(const char* path, bool copies) {
  HANDLE file =
      CreateFileA(path, GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr);
  HANDLE section = CreateFileMappingA(file, nullptr, PAGE_WRITECOPY, 0, 0, nullptr);
  void* view = MapViewOfFile(section, FILE_MAP_COPY, 0, 0, 0);  // maps
  if (view == nullptr) return 1;
  const size_t size = GetFileSize(file, nullptr);
  for (size_t at = 0; at < size; at += 4096) static_cast<volatile char*>(view)[at];
  void* copy = copies ? std::malloc(size) : nullptr;  // allocates
  Duplicate(copy, view, size);
  Sleep(300);
  std::free(copy);
  return UnmapViewOfFile(view) != 0 ? 0 : 1;
}

}  // namespace loader

int main(int argc, char** argv) { return loader::Load(argv[1], argc > 2); }
