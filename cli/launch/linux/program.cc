#include "cli/launch/program.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cli/files.h"
#include "cli/launch/linux/preloading.h"
#include "cli/messages.h"
#include "platform/confinement.h"

namespace whoholds::cli {
namespace {

// The kernel's own limits for "#!".
constexpr size_t kScriptHeaderBytes = 256;
constexpr int kMostInterpreters = 4;

struct Executable {
  int word_class = 0;
  int machine = 0;
  std::string loader;
  bool is_library = false;  // As the loader is, which can be run as a program.
  std::vector<std::string> needed;
};

// Returns 0 or an errno.
int CheckRunnable(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return S_ISREG(status.st_mode) && eaccess(path.c_str(), X_OK) == 0 ? 0 : EACCES;
}

void ReadDynamicSection(Elf* elf, Executable& executable) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNAMIC) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) != nullptr; ++i) {
      if (entry.d_tag == DT_SONAME) executable.is_library = true;
      if (entry.d_tag != DT_NEEDED) continue;
      if (const char* name = elf_strptr(elf, header.sh_link, entry.d_un.d_val)) {
        executable.needed.emplace_back(name);
      }
    }
  }
}

std::optional<Executable> ReadExecutable(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return std::nullopt;
  elf_version(EV_CURRENT);
  Elf* elf = elf_begin(fd, ELF_C_READ, nullptr);
  const absl::Cleanup closer = [&] {
    elf_end(elf);
    close(fd);
  };
  GElf_Ehdr header;
  if (gelf_getehdr(elf, &header) == nullptr) return std::nullopt;

  Executable executable;
  executable.word_class = header.e_ident[EI_CLASS];
  executable.machine = header.e_machine;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type != PT_INTERP) continue;
    const Elf_Data* name = elf_getdata_rawchunk(elf, static_cast<int64_t>(segment.p_offset),
                                                segment.p_filesz, ELF_T_BYTE);
    if (name != nullptr)
      executable.loader.assign(static_cast<const char*>(name->d_buf), name->d_size);
  }
  ReadDynamicSection(elf, executable);
  return executable;
}

// For such a program the loader ignores LD_PRELOAD.
bool GainsPrivileges(const std::string& path) {
  struct stat file{};
  struct statvfs mount{};
  if (stat(path.c_str(), &file) != 0 || statvfs(path.c_str(), &mount) != 0) return false;
  if ((mount.f_flag & ST_NOSUID) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) return false;
  return ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
         ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

std::string DescribeObstacle(const std::string& path) {
  if (GainsPrivileges(path)) return "is setuid, setgid or has file capabilities";
  const std::optional<Executable> program = ReadExecutable(path);
  const std::optional<Executable> own = ReadExecutable("/proc/self/exe");
  if (!program || !own) return "";
  if (program->word_class != own->word_class) return "is a 32-bit program";
  if (program->machine != own->machine) return "is built for another processor";
  if (program->loader.empty() && !program->is_library) return "is statically linked";
  if (absl::StrContains(program->loader, "ld-musl")) return "is linked against musl, not glibc";
  for (const std::string& library : program->needed) {
    // That runtime aborts unless it is the first library.
    if (library.starts_with("libasan.") || library.starts_with("libclang_rt.asan")) {
      return "is built with AddressSanitizer";
    }
  }
  return "";
}

}  // namespace

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  if (absl::StrContains(name, '/')) {
    const int error = CheckRunnable(name);
    if (error == 0) return name;
    return SystemError(error, "cannot run " + name);
  }
  const char* search_path = std::getenv("PATH");
  const std::vector<std::string> folders =
      absl::StrSplit(search_path != nullptr ? search_path : "/bin:/usr/bin", ':');
  std::string denied;
  for (const std::string& folder : folders) {
    std::string path = (folder.empty() ? "." : folder) + "/" + name;
    const int error = CheckRunnable(path);
    if (error == 0) return path;
    if (error == EACCES && denied.empty() && access(path.c_str(), F_OK) == 0) denied = path;
  }
  if (!denied.empty()) return SystemError(EACCES, "cannot run " + denied);
  std::string message = "cannot run '" + name + "': not found on PATH";
  if (access(name.c_str(), F_OK) == 0) message += "; for the file in this folder, write ./" + name;
  return absl::NotFoundError(message);
}

std::string InterpreterOf(const std::string& path) {
  const std::string header = ReadFile(path, kScriptHeaderBytes).value_or("");
  const size_t start = header.find_first_not_of(" \t", 2);
  if (!header.starts_with("#!") || start == std::string::npos) return "";
  return header.substr(start, header.find_first_of(" \t\n", start) - start);
}

std::string FindObstacle(const std::string& path) {
  if (!platform::VetFilters())
    return std::string(platform::kConfinedText) + ", so it ran unwatched";
  std::string binary = path;
  for (int depth = 0; depth < kMostInterpreters; ++depth) {
    const std::string interpreter = InterpreterOf(binary);
    if (interpreter.empty() || CheckRunnable(interpreter) != 0) break;
    binary = interpreter;
  }
  const std::string obstacle = DescribeObstacle(binary);
  if (obstacle.empty()) return "";
  return binary + " " + obstacle + ", so no library can be preloaded into it; it ran unwatched";
}

}  // namespace whoholds::cli
