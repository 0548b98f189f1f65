#include "cli/launch/run_key.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace whoholds::cli {
namespace {

// Each launcher holds a shared lock on the file. Whoever finds none writes a new key as it comes,
// or removes the file as it goes.

int OpenKeyFile(const std::string& path, int flags) {
  return open(path.c_str(), flags | O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

void RemoveIfUnused(const std::string& path) {
  const int file = OpenKeyFile(path, 0);
  if (file < 0) return;
  struct stat info{};
  if (flock(file, LOCK_EX | LOCK_NB) == 0 && fstat(file, &info) == 0 && info.st_nlink > 0)
    unlink(path.c_str());
  close(file);
}

std::optional<RunKey> JoinKeyIn(const std::string& path) {
  const int file = OpenKeyFile(path, O_CREAT);
  if (file < 0) return std::nullopt;
  const absl::Cleanup closer = [file] { close(file); };
  struct stat info{};
  if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode) || info.st_uid != geteuid() ||
      (info.st_mode & 077) != 0 || info.st_nlink > 1 || fchmod(file, 0600) != 0) {
    return std::nullopt;
  }
  recording::HashKey key = NewHashKey();
  constexpr ssize_t kSize = sizeof key;
  if (flock(file, LOCK_EX | LOCK_NB) == 0 && pwrite(file, key.data(), kSize, 0) != kSize)
    return std::nullopt;
  if (TEMP_FAILURE_RETRY(flock(file, LOCK_SH)) != 0 || fstat(file, &info) != 0) return std::nullopt;
  if (info.st_nlink == 0) return JoinKeyIn(path);  // The last holder left just now.
  if (pread(file, key.data(), kSize, 0) != kSize) return std::nullopt;
  // The launcher closes its descriptors, but a mapping holds the lock as well.
  void* const page = mmap(nullptr, kSize, PROT_NONE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) return std::nullopt;
  madvise(page, kSize, MADV_DONTFORK);
  return RunKey{key, std::shared_ptr<void>(page, [path](void* mapped) {
                  munmap(mapped, sizeof(recording::HashKey));
                  RemoveIfUnused(path);
                })};
}

}  // namespace

RunKey JoinKeyOfRanks(const std::string& job) {
  rlimit limit{};
  // Writing past the limit would be a fatal signal.
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= sizeof(recording::HashKey)) {
    for (const char* folder : {"/dev/shm", "/tmp"}) {
      if (auto key = JoinKeyIn(absl::StrCat(folder, "/.", NameOfKey(job), "-", geteuid())))
        return *key;
    }
  }
  return {NewHashKey(), nullptr};
}

}  // namespace whoholds::cli
