#include "platform/linux/executable.h"

#include <alloca.h>
#include <elf.h>
#include <gnu/libc-version.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "platform/linux/syscall.h"
#include "platform/range.h"

namespace whoholds::platform {
namespace {

constexpr int kMostInterpreters = 5;  // The kernel's limit.

template <typename T>
bool ReadWhole(const Descriptor& file, uint64_t offset, T& out) {
  return Syscall(SYS_pread64, file.get(), &out, sizeof out, offset) == sizeof out;
}

void SetShortPath(ShortPath& out, std::string_view path) {
  path.remove_prefix(SaturatingSub(path.size(), out.size() - 1));
  out[path.copy(out.data(), path.size())] = '\0';
}

bool IsRunnable(const char* path, struct stat& status) {
  return Syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
         Syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
}

// The loader then ignores LD_PRELOAD.
bool GainsPrivileges(const char* path, const struct stat& file) {
  // This comes first, since such a process may have a filter that kills for the other calls.
  if (Syscall(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1) return false;
  const int64_t user = Syscall(SYS_getuid);
  const int64_t group = Syscall(SYS_getgid);
  if (user != Syscall(SYS_geteuid) || group != Syscall(SYS_getegid)) return true;
  const bool asks_for_them =
      ((file.st_mode & S_ISUID) != 0 && file.st_uid != user) ||
      ((file.st_mode & S_ISGID) != 0 && file.st_gid != group) ||
      (user != 0 && Syscall(SYS_getxattr, path, "security.capability", nullptr, 0) > 0);
  struct statfs mount{};
  return asks_for_them && Syscall(SYS_statfs, path, &mount) == 0 &&
         (mount.f_flags & ST_NOSUID) == 0;
}

int LeadingNumber(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The library works with the glibc that it was built for, and with the one that it is running on.
int OldestGoodGlibc() {
  return std::min(__GLIBC_MINOR__, LeadingNumber(gnu_get_libc_version() + sizeof "2." - 1));
}

// Up to 2.33, glibc's loader is a link to a file such as ld-2.28.so.
std::optional<int> GlibcInNameOf(const Descriptor& loader, std::span<char> buffer) {
  constexpr std::string_view kName = "/ld-2.";
  std::array<char, 48> link{"/proc/thread-self/fd/"};
  std::to_chars(std::ranges::find(link, '\0'), &link.back(), loader.get());
  const int64_t length =
      Syscall(SYS_readlinkat, AT_FDCWD, link.data(), buffer.data(), buffer.size());
  const std::string_view path(buffer.data(), std::max<int64_t>(length, 0));
  const size_t name = path.rfind(kName);
  if (name == std::string_view::npos || name != path.rfind('/')) return std::nullopt;
  return LeadingNumber(path.substr(name + kName.size()));
}

Obstacle ObstacleOfGlibc(int minor) {
  return minor >= OldestGoodGlibc() ? Obstacle::kNone : Obstacle::kOlderGlibc;
}

// A loader works only with the C library that it came with, so it stands for that too. Since 2.33,
// glibc's holds the text that `ld.so --version` prints.
[[gnu::noinline]] Obstacle ObstacleOfLoader(const char* path,
                                            const std::optional<FileIdentity>& good_loader) {
  constexpr std::string_view kBanner = " release version 2.";
  constexpr size_t kOverlap = kBanner.size() + 4;
  if (std::string_view(path).find("ld-musl") != std::string_view::npos) return Obstacle::kMusl;
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  if (file.error() != 0) return Obstacle::kUnreadable;
  if (good_loader && IdentifyFile(file.get()) == good_loader) return Obstacle::kNone;
  Obstacle obstacle = Obstacle::kOtherLibc;
  std::array<char, 1024> buffer{};
  if (const auto minor = GlibcInNameOf(file, buffer)) return ObstacleOfGlibc(*minor);
  for (uint64_t at = 0; at < 8 * kMiB; at += buffer.size() - kOverlap) {
    const std::string_view text(buffer.data(), ReadAt(file.get(), at, buffer));
    if (const size_t found = text.find(kBanner); found < buffer.size() - kOverlap) {
      return ObstacleOfGlibc(LeadingNumber(text.substr(found + kBanner.size())));
    }
    if (text.find("musl libc") != std::string_view::npos) return Obstacle::kMusl;
    if (text.find("GLIBC_2.") != std::string_view::npos) obstacle = Obstacle::kOlderGlibc;
    if (text.size() < buffer.size()) break;
  }
  return obstacle;
}

bool HasLibraryName(const Descriptor& file, const Elf64_Phdr& dynamic) {
  Elf64_Dyn entry{};
  for (uint64_t at = 0; at < dynamic.p_filesz; at += sizeof entry) {
    if (!ReadWhole(file, dynamic.p_offset + at, entry) || entry.d_tag == DT_NULL) break;
    if (entry.d_tag == DT_SONAME) return true;
  }
  return false;
}

Obstacle ObstacleOfElf(const char* path, const Descriptor& file,
                       const std::optional<FileIdentity>& good_loader) {
  Elf64_Ehdr header{};
  if (!ReadWhole(file, 0, header) || header.e_ident[EI_CLASS] != ELFCLASS64)
    return Obstacle::k32Bit;
  if (header.e_machine != processor::kElfMachine) return Obstacle::kOtherProcessor;
  Elf64_Phdr segment{};
  Elf64_Phdr dynamic{};
  for (size_t i = 0; i < header.e_phnum; ++i) {
    if (!ReadWhole(file, header.e_phoff + (i * sizeof segment), segment)) break;
    if (segment.p_type == PT_DYNAMIC) dynamic = segment;
    if (segment.p_type != PT_INTERP) continue;
    const size_t size = std::min<uint64_t>(segment.p_filesz, PATH_MAX);
    char* const loader = static_cast<char*>(alloca(size + 1));
    loader[ReadAt(file.get(), segment.p_offset, {loader, size})] = '\0';
    return ObstacleOfLoader(loader, good_loader);
  }
  // A loader has no loader, and can be run as a program.
  const bool is_loader = HasLibraryName(file, dynamic) ||
                         std::string_view(path).find("ld-musl") != std::string_view::npos;
  return is_loader ? ObstacleOfLoader(path, good_loader) : Obstacle::kStatic;
}

}  // namespace

std::string_view InterpreterIn(std::string_view start) {
  const size_t begin = start.find_first_not_of(" \t", 2);
  if (!start.starts_with("#!") || begin == std::string_view::npos) return {};
  return start.substr(begin, start.find_first_of(" \t\n", begin) - begin);
}

Executable ExamineExecutable(const char* path, const std::optional<FileIdentity>& good_loader) {
  Executable found;
  SetShortPath(found.binary, path);
  for (int depth = 0; depth <= kMostInterpreters; ++depth, path = found.binary.data()) {
    struct stat status{};
    found.exists = IsRunnable(path, status);
    if (!found.exists) break;
    const Descriptor file(path, O_RDONLY | O_NONBLOCK);
    ShortPath buffer{};
    const std::string_view start(buffer.data(), ReadAt(file.get(), 0, buffer));
    if (file.error() == 0 && !start.starts_with(ELFMAG)) {
      // Shells and execvp hand a script without "#!" to sh.
      const std::string_view interpreter = InterpreterIn(start);
      SetShortPath(found.binary, interpreter.empty() ? "/bin/sh" : interpreter);
      continue;
    }
    found.obstacle = GainsPrivileges(path, status) ? Obstacle::kPrivileged
                     : file.error() != 0           ? Obstacle::kUnreadable
                                                   : ObstacleOfElf(path, file, good_loader);
    break;
  }
  return found;
}

Executable ExamineOnPath(const char* name, std::string_view search_path,
                         const std::optional<FileIdentity>& good_loader) {
  const std::string_view file = name;
  if (file.find('/') != std::string_view::npos) return ExamineExecutable(name, good_loader);
  const size_t room = std::min<size_t>(search_path.size() + file.size() + 2, PATH_MAX);
  char* const path = static_cast<char*>(alloca(room));
  for (size_t at = 0; at <= search_path.size();) {
    const std::string_view folder = search_path.substr(at, search_path.find(':', at) - at);
    at += folder.size() + 1;
    if (folder.size() + file.size() + 2 > room) continue;
    char* end = path + folder.copy(path, folder.size());
    if (!folder.empty()) *end++ = '/';
    end[file.copy(end, file.size())] = '\0';
    if (const Executable found = ExamineExecutable(path, good_loader); found.exists) return found;
  }
  return {};
}

}  // namespace whoholds::platform
