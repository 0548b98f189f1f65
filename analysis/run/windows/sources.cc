#include "analysis/run/sources.h"

#include <windows.h>

#include "analysis/run/paths.h"

namespace whoholds::analysis {

platform::FileStamp StampOf(const std::string& path) {
  HANDLE file = CreateFileW(PathOf(path).c_str(), FILE_READ_ATTRIBUTES,
                            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                            OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return {};
  BY_HANDLE_FILE_INFORMATION info{};
  FILE_BASIC_INFO times{};
  const bool is_read = GetFileType(file) == FILE_TYPE_DISK &&
                       GetFileInformationByHandle(file, &info) != 0 &&
                       GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times) != 0;
  CloseHandle(file);
  if (!is_read) return {};
  return {(uint64_t{info.nFileIndexHigh} << 32) | info.nFileIndexLow,
          platform::FromWindowsTime(times.LastWriteTime.QuadPart),
          platform::FromWindowsTime(times.ChangeTime.QuadPart)};
}

}  // namespace whoholds::analysis
