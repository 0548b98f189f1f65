#include "cli/launch/program.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "analysis/gaps/unwatched.h"
#include "cli/files.h"
#include "cli/launch/linux/preloading.h"
#include "cli/messages.h"
#include "platform/confinement.h"
#include "platform/linux/executable.h"

namespace whoholds::cli {
namespace {

// Returns 0 or an errno.
int CheckRunnable(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return S_ISREG(status.st_mode) && eaccess(path.c_str(), X_OK) == 0 ? 0 : EACCES;
}

// That runtime aborts unless it is the first library.
bool NeedsAddressSanitizer(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return false;
  elf_version(EV_CURRENT);
  Elf* elf = elf_begin(fd, ELF_C_READ, nullptr);
  const absl::Cleanup closer = [&] {
    elf_end(elf);
    close(fd);
  };
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNAMIC) continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) != nullptr; ++i) {
      if (entry.d_tag != DT_NEEDED) continue;
      const char* name = elf_strptr(elf, header.sh_link, entry.d_un.d_val);
      const std::string_view library = name != nullptr ? name : "";
      if (library.starts_with("libasan.") || library.starts_with("libclang_rt.asan")) return true;
    }
  }
  return false;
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
  const std::string start = ReadFile(path, sizeof(platform::ShortPath)).value_or("");
  return std::string(platform::InterpreterIn(start));
}

std::string FindObstacle(const std::string& path) {
  if (!platform::VetFilters())
    return std::string(platform::kConfinedText) + ", so it ran unwatched";
  const platform::Executable program = platform::ExamineExecutable(path.c_str(), std::nullopt);
  const std::string binary = program.binary.data();
  const bool has_obstacle = program.obstacle != platform::Obstacle::kNone;
  if (!has_obstacle && !NeedsAddressSanitizer(binary)) return "";
  const std::string obstacle = has_obstacle ? analysis::DescribeObstacle(program.obstacle)
                                            : "is built with AddressSanitizer";
  return binary + " " + obstacle + ", so no library can be preloaded into it; it ran unwatched";
}

}  // namespace whoholds::cli
