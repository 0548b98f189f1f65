#include "analysis/run/sources.h"

#include <sys/stat.h>

#include "platform/process.h"

namespace whoholds::analysis {

platform::FileStamp StampOf(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  const auto count = [](timespec time) { return (time.tv_sec * platform::kSecond) + time.tv_nsec; };
  return {info.st_ino, count(info.st_mtim), count(info.st_ctim)};
}

}  // namespace whoholds::analysis
