#include "cli/output/path_lock.h"

#include <xxhash.h>

#include <string>

#include "cli/windows/win32.h"

namespace whoholds::cli {
namespace {

// A mutex stands for the path, because a file cannot be replaced while it is open and locked.
std::wstring MutexName(const std::filesystem::path& path) {
  std::error_code ignored;
  std::wstring name =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored)
          .make_preferred();
  name.erase(name.find_last_not_of(L'\\') + 1);
  CharLowerW(name.data());
  return L"Local\\whoholds-" +
         std::to_wstring(XXH64(name.data(), name.size() * sizeof(wchar_t), 0));
}

}  // namespace

PathLock::PathLock(const std::filesystem::path& path)
    : handle_(reinterpret_cast<intptr_t>(CreateMutexW(nullptr, FALSE, MutexName(path).c_str()))) {
  if (handle_ != 0) WaitForSingleObject(reinterpret_cast<HANDLE>(handle_), INFINITE);
}

PathLock::~PathLock() {
  const Handle mutex(reinterpret_cast<HANDLE>(handle_));
  if (mutex) ReleaseMutex(mutex.get());
}

bool PathLock::IsHeld(const std::filesystem::path& path) {
  return static_cast<bool>(Handle(OpenMutexW(SYNCHRONIZE, FALSE, MutexName(path).c_str())));
}

}  // namespace whoholds::cli
