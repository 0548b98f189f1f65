#include "platform/files.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <string_view>
#include <utility>

#include "platform/exclusive.h"
#include "platform/kernel_files.h"
#include "platform/linux/keeper.h"
#include "platform/linux/own_pages.h"
#include "platform/linux/syscall.h"
#include "platform/process.h"
#include "platform/system_text.h"

namespace whoholds::platform {
namespace {

std::optional<FileIdentity> Identify(int descriptor, const char* path, int flags) {
  struct stat info{};
  if (Syscall(SYS_newfstatat, descriptor, path, &info, flags) != 0 || !S_ISREG(info.st_mode)) {
    return std::nullopt;
  }
  return FileIdentity{.device = info.st_dev,
                      .inode = info.st_ino,
                      .size = static_cast<uint64_t>(info.st_size),
                      .modified = (info.st_mtim.tv_sec * kSecond) + info.st_mtim.tv_nsec};
}

void MakeParents(const std::string& path) {
  for (size_t slash = path.find('/', 1); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    const int mode = slash == path.rfind('/') ? 0700 : 0777;
    Syscall(SYS_mkdirat, AT_FDCWD, path.substr(0, slash).c_str(), mode);
  }
}

// A mapped page that the disk has no room for would be a SIGBUS, and a file past the limit a
// SIGXFSZ.
int Reserve(int descriptor, Range part) {
  rlimit limit{};
  Syscall(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  if (part.end > limit.rlim_cur) return EFBIG;
  const int64_t result = Syscall(SYS_fallocate, descriptor, 0, part.begin, part.size());
  if (result != -EOPNOTSUPP && result != -ENOSYS) return static_cast<int>(-result);
  const std::array<char, kSmallestPage> zeros{};
  for (uint64_t at = part.begin; at < part.end; at += zeros.size()) {
    const int64_t written = Syscall(SYS_pwrite64, descriptor, zeros.data(), zeros.size(), at);
    if (written != zeros.size()) return written < 0 ? static_cast<int>(-written) : ENOSPC;
  }
  return 0;
}

int64_t MapPart(int descriptor, Range part, uint64_t hint) {
  const int64_t address = Syscall(SYS_mmap, hint, part.size(), PROT_READ | PROT_WRITE, MAP_SHARED,
                                  descriptor, part.begin);
  if (address >= 0) Syscall(SYS_madvise, address, part.size(), MADV_DONTFORK);
  return address;
}

// A sanitizer may have taken our addresses. The kernel fills a gap from its top, so the bottom of a
// large one is the next best place to grow from.
int64_t MapWithRoom(int descriptor, size_t size) {
  constexpr uint64_t kRoom = 4 * kGiB;
  const uint64_t hint = NextFileAddress();
  const int64_t address = MapPart(descriptor, {0, size}, hint);
  if (address < 0 || static_cast<uint64_t>(address) == hint) return address;
  const int64_t gap =
      Syscall(SYS_mmap, 0, kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (gap < 0) return address;
  Syscall(SYS_munmap, address, size);
  Syscall(SYS_munmap, gap, kRoom);
  return MapPart(descriptor, {0, size}, gap);
}

}  // namespace

std::optional<FileIdentity> IdentifyFile(int descriptor) {
  return descriptor < 0 ? std::nullopt : Identify(descriptor, "", AT_EMPTY_PATH);
}

std::optional<FileIdentity> IdentifyFile(const std::string& path) {
  return Identify(AT_FDCWD, path.c_str(), 0);
}

FileStamp StampFile(const std::string& path) {
  struct stat info{};
  if (Syscall(SYS_newfstatat, AT_FDCWD, path.c_str(), &info, 0) != 0 || !S_ISREG(info.st_mode))
    return {};
  const auto count = [](timespec time) { return (time.tv_sec * kSecond) + time.tv_nsec; };
  return {info.st_ino, count(info.st_mtim), count(info.st_ctim)};
}

bool PathExists(const std::string& path) {
  struct stat info{};
  return Syscall(SYS_newfstatat, AT_FDCWD, path.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0;
}

std::string PathOf(int descriptor) {
  const std::string link = "/proc/thread-self/fd/" + std::to_string(descriptor);
  std::array<char, PATH_MAX> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const int64_t length =
      Syscall(SYS_readlinkat, AT_FDCWD, link.c_str(), buffer.data(), buffer.size());
  if (length <= 0) return "(unnamed file)";
  std::string_view path(buffer.data(), length);
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  return std::string(path);
}

std::optional<uint64_t> PositionOf(int descriptor) {
  const int64_t position = Syscall(SYS_lseek, descriptor, 0, SEEK_CUR);
  return position < 0 ? std::nullopt : std::optional<uint64_t>(position);
}

size_t ReadAt(int descriptor, uint64_t offset, std::span<char> out) {
  return std::max<int64_t>(Syscall(SYS_pread64, descriptor, out.data(), out.size(), offset), 0);
}

std::string ReadStartOf(const std::string& path) {
  return IdentifyFile(path) ? ReadKernelFile(path) : "";
}

bool IsSharedMemoryPath(const std::string& path) {
  return path.starts_with("/dev/shm/") || path.starts_with("/memfd:");
}

int GrowingFile::Create(const std::string& path, size_t size) {
  int error = EAGAIN;
  WithOwnDescriptors([&] {
    MakeParents(path);
    const Descriptor file(OpenInOutputFolder(path.c_str(), true));
    error = file.error() != 0 ? file.error() : Reserve(file.get(), {0, size});
    if (error != 0) return;
    Syscall(SYS_fchmod, file.get(), 0600);  // Whatever the host's umask is.
    const int64_t address = MapWithRoom(file.get(), size);
    if (address < 0) {
      error = static_cast<int>(-address);
      return;
    }
    path_ = path;
    inode_ = IdentifyFile(file.get()).value_or(FileIdentity{}).inode;
    data_ = reinterpret_cast<char*>(address);
    size_ = size;
  });
  return error;
}

int GrowingFile::Grow(size_t size) {
  int error = EAGAIN;
  WithOwnDescriptors([&] {
    const Descriptor file(OpenInOutputFolder(path_.c_str(), false));
    error = file.error();
    if (error != 0) return;
    const auto identity = IdentifyFile(file.get());
    error = identity && identity->inode == inode_ ? Reserve(file.get(), {size_, size}) : ESTALE;
    if (error != 0) return;
    // Not by mremap, which under gVisor works only once.
    const int64_t end = AsWord(data_ + size_);
    const int64_t address = MapPart(file.get(), {size_, size}, end);
    if (address == end) return;
    error = address < 0 ? static_cast<int>(-address) : ENOMEM;
    if (address >= 0) Syscall(SYS_munmap, address, size - size_);
  });
  if (error == 0) size_ = size;
  return error;
}

void GrowingFile::ReleasePages() { Syscall(SYS_madvise, data_, size_, MADV_DONTNEED); }

void GrowingFile::Unmap() {
  if (data_ != nullptr) Syscall(SYS_munmap, std::exchange(data_, nullptr), size_);
}

std::string DescribeError(int error) { return ErrorText(error); }

}  // namespace whoholds::platform
