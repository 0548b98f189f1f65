#include "cli/launch/run_key.h"

#include <atomic>
#include <cstddef>

#include "cli/windows/win32.h"

namespace whoholds::cli {

// A named section starts as zeros, is its maker's alone, and ends with its last handle.
RunKey JoinKeyOfRanks(const std::string& job) {
  RunKey run{NewHashKey(), nullptr};
  HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, 0,
                                      sizeof run.key, ToWide("Local\\" + NameOfKey(job)).c_str());
  if (section == nullptr) return run;
  run.share = std::shared_ptr<void>(section, [](void* handle) { CloseHandle(handle); });
  auto* words = static_cast<uint64_t*>(MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0));
  if (words == nullptr) return run;
  for (size_t i = 0; i < run.key.size(); ++i) {
    uint64_t earlier = 0;
    if (!std::atomic_ref(words[i]).compare_exchange_strong(earlier, run.key[i]))
      run.key[i] = earlier;
  }
  UnmapViewOfFile(words);
  return run;
}

}  // namespace whoholds::cli
