#include "cli/attach/linux/target.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/files.h"
#include "recording/options/options.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

std::string Trimmed(const fs::path& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path).value_or("")));
}

bool MayTraceAnything() {
  constexpr int kTraceCapability = 19;
  uint64_t capabilities = 0;
  return absl::SimpleHexAtoi(Target(getpid()).Status("CapEff"), &capabilities) &&
         ((capabilities >> kTraceCapability) & 1) != 0;
}

}  // namespace

bool IsShim(const Target::Mapping& mapping) {
  return fs::path(mapping.path).filename().string().starts_with("libwhoholds.so");
}

absl::StatusOr<Target> Target::Find(const std::string& verb,
                                    const std::vector<std::string>& operands) {
  pid_t pid = 0;
  if (operands.size() != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("give one process id; write: whoholds ", verb, " [OPTIONS] PID"));
  }
  if (!absl::SimpleAtoi(operands[0], &pid) || pid <= 0)
    return absl::InvalidArgumentError("'" + operands[0] + "' is not a process id");
  if (!absl::SimpleAtoi(Target(pid).Status("Tgid"), &pid))
    return absl::NotFoundError("there is no process " + operands[0]);
  Target target(pid);
  if (!target.IsRunning()) return absl::NotFoundError(target.Name() + " has ended");
  return target;
}

Target::Target(pid_t pid) : pid_(pid), started_(StartTime()) {}

std::string Target::Name() const { return absl::StrCat("process ", pid_); }

fs::path Target::ProcPath(const std::string& entry) const {
  return absl::StrCat("/proc/", pid_, "/", entry);
}

std::string Target::StartTime() const {
  constexpr size_t kFieldAfterName = 20;
  const std::string text = Trimmed(ProcPath("stat"));
  const std::vector<std::string> fields = absl::StrSplit(text.substr(text.rfind(')') + 1), ' ');
  return fields.size() > kFieldAfterName ? fields[kFieldAfterName] : "";
}

bool Target::IsRunning() const {
  return !started_.empty() && StartTime() == started_ &&
         !(Status("State").starts_with('Z') && Status("Threads") == "1");
}

std::string Target::Status(const std::string& field) const {
  const std::string text = Trimmed(ProcPath("status"));
  const size_t name = text.find("\n" + field + ":");
  if (name == std::string::npos) return "";
  const size_t begin = name + field.size() + 2;
  return std::string(
      absl::StripAsciiWhitespace(text.substr(begin, text.find('\n', begin) - begin)));
}

std::vector<std::string> Target::Command() const {
  std::vector<std::string> words = absl::StrSplit(ReadFile(ProcPath("cmdline")).value_or(""), '\0');
  while (!words.empty() && words.back().empty()) words.pop_back();
  return words;
}

std::vector<pid_t> Target::Threads() const {
  std::vector<pid_t> threads = {pid_};
  std::error_code error;
  for (fs::directory_iterator entry(ProcPath("task"), error), end; entry != end;
       entry.increment(error)) {
    pid_t thread = 0;
    if (absl::SimpleAtoi(entry->path().filename().string(), &thread) && thread != pid_)
      threads.push_back(thread);
  }
  return threads;
}

std::vector<pid_t> Target::Children() const {
  std::vector<pid_t> children;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    pid_t other = 0;
    if (absl::SimpleAtoi(entry->path().filename().string(), &other) &&
        Target(other).Status("PPid") == std::to_string(pid_)) {
      children.push_back(other);
    }
  }
  return children;
}

absl::StatusOr<std::vector<Target::Mapping>> Target::Mappings() const {
  const absl::StatusOr<std::string> text = ReadFile(ProcPath("maps"));
  if (!text.ok())
    return IsRunning() ? ExplainRefusal() : absl::NotFoundError(Name() + " has ended");
  std::vector<Mapping> mappings;
  std::istringstream lines(*text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    Mapping& mapping = mappings.emplace_back();
    std::string modes;
    std::string ignored;
    char dash = 0;
    fields >> std::hex >> mapping.range.begin >> dash >> mapping.range.end >> modes >>
        mapping.offset >> ignored >> ignored >> std::ws;
    std::getline(fields, mapping.path);
    mapping.executable = absl::StrContains(modes, 'x');
  }
  return mappings;
}

bool Target::HasShim() const {
  return std::ranges::any_of(Mappings().value_or(std::vector<Mapping>()), IsShim);
}

std::optional<fs::path> Target::Recording() const {
  std::optional<fs::path> found;
  for (const Mapping& mapping : Mappings().value_or(std::vector<Mapping>())) {
    if (mapping.path.ends_with(recording::kRecordingSuffix)) found = mapping.path;
  }
  return found && !Sees(*found) ? ProcPath("root" + found->string()) : found;
}

bool Target::Sees(const fs::path& path) const {
  std::error_code ignored;
  return fs::equivalent(path, ProcPath("root" + fs::canonical(path, ignored).string()), ignored);
}

absl::Status Target::ExplainRefusal() const {
  const auto because = [&](const auto&... parts) {
    return absl::PermissionDeniedError(
        absl::StrCat("the system forbids tracing ", Name(), ": ", parts...));
  };
  const std::string tracer = Status("TracerPid");
  if (tracer == std::to_string(getpid()))
    return because("like gVisor, it cannot stop a thread; start the program under whoholds run");
  if (!tracer.empty() && tracer != "0")
    return because("process ", tracer,
                   " is tracing it already; end that debugger or profiler first");
  const std::string scope = Trimmed("/proc/sys/kernel/yama/ptrace_scope");
  if (scope == "3") {
    return because("kernel.yama.ptrace_scope is 3, which holds until the next boot; start the ",
                   "program under whoholds run instead");
  }
  if (!MayTraceAnything()) {
    const std::string remedy = geteuid() == 0 ? "start the container with --cap-add SYS_PTRACE"
                                              : "run this command with sudo";
    const std::string owners = Status("Uid");
    const std::string own = std::to_string(getuid());
    if (!owners.starts_with(absl::StrCat(own, "\t", own, "\t", own, "\t")))
      return because("it runs as another user; run this command as that user, or ", remedy);
    if (access(ProcPath("root").c_str(), F_OK) != 0) {
      return because("it has changed its privileges, or has asked not to be traced; ", remedy);
    }
    if (scope == "1" || scope == "2") {
      return because("kernel.yama.ptrace_scope is ", scope, "; ", remedy,
                     ", or have an administrator set it to 0");
    }
  }
  return because("a seccomp filter or a security module such as SELinux stands in the way; in a ",
                 "container, add --cap-add SYS_PTRACE, or start the program under whoholds run");
}

}  // namespace whoholds::cli
