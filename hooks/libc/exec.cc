// These hooks run in vfork children too, so they build on the stack and change nothing else.

#include "hooks/libc/exec.h"
#include "platform/confinement.h"

#include <alloca.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdarg>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "hooks/hook.h"
#include "hooks/libc/lifetime.h"
#include "hooks/libc/real.h"
#include "hooks/libc/unwatched_note.h"
#include "platform/linux/executable.h"
#include "platform/linux/keeper.h"
#include "platform/linux/syscall.h"
#include "platform/modules.h"
#include "platform/process.h"
#include "recording/options/options.h"

namespace whoholds::hooks {
namespace {

using platform::Obstacle;

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr size_t kLongestCommand = 16 * kKiB;

struct Inheritance {
  std::string library;
  std::string handoff_entry;  // NAME=value
  NotePlace place;
  std::optional<platform::FileIdentity> loader;
};
Inheritance* inheritance = nullptr;
std::atomic<bool> has_stopped{false};

char* Put(char* out, std::string_view text) { return out + text.copy(out, text.size()); }

struct Survey {
  size_t count = 0;
  size_t preload = SIZE_MAX;  // The index of the entry that the loader will use.
  bool has_handoff = false;   // Another launcher is at work, and its choices stand.
};

Survey SurveyEnvironment(char* const* environment) {
  Survey survey;
  for (; environment != nullptr && environment[survey.count] != nullptr; ++survey.count) {
    const std::string_view entry = environment[survey.count];
    if (entry.starts_with(kPreload)) survey.preload = survey.count;
    survey.has_handoff |= entry.substr(0, entry.find('=')) == recording::kHandoffVariable;
  }
  return survey;
}

// The program that a call names.
struct Program {
  const char* path = nullptr;
  bool is_searched_for = false;
  int folder = AT_FDCWD;  // With an empty path, the descriptor is the program's own.
  bool may_move = false;  // A file action of posix_spawn may change the working directory first.
};

// How that program is to be started.
struct Plan {
  bool follows = false;
  platform::Executable program;  // It has an obstacle if its going unwatched must be told.
  platform::KeeperReply copy;

  std::string_view library() const {
    return copy.library[0] != '\0' ? copy.library.data() : std::string_view(inheritance->library);
  }
};

// A process that has no recording of its own is as a rule a forked child, with just one thread.
void WithFiles(absl::FunctionRef<void()> work) {
  bool ran = false;
  if (tracker::OwnsRecording()) {
    platform::RunExclusive(
        [&](const platform::Entry&) { ran = platform::WithOwnDescriptors(work); });
  }
  if (!ran) work();
}

platform::Executable Examine(const Program& program, const char* search_path) {
  const std::string_view name = program.path;
  if (program.is_searched_for) {
    return platform::ExamineOnPath(
        program.path, search_path != nullptr ? search_path : "/bin:/usr/bin", inheritance->loader);
  }
  if (program.folder == AT_FDCWD || name.starts_with('/') || name.size() > PATH_MAX)
    return platform::ExamineExecutable(program.path, inheritance->loader);
  char* const path = static_cast<char*>(alloca(name.size() + 32));
  char* const number = Put(path, "/proc/self/fd/");
  *Put(Put(std::to_chars(number, number + 12, program.folder).ptr, name.empty() ? "" : "/"), name) =
      '\0';
  return platform::ExamineExecutable(path, inheritance->loader);
}

// The loader complains aloud about a library that it cannot open or map, as after a chroot.
bool FindLibrary(Plan& plan) {
  const int64_t error =
      -platform::Syscall(SYS_faccessat, AT_FDCWD, inheritance->library.c_str(), R_OK);
  if (error != EACCES) return error == 0;
  plan.copy = platform::AskForLibrary(inheritance->place.folder);
  return platform::Syscall(SYS_faccessat, AT_FDCWD, plan.copy.library.data(), R_OK | X_OK) == 0;
}

[[gnu::noinline]] Plan PlanFor(const Program& program, char* const* environment) {
  Plan plan;
  if (inheritance == nullptr || has_stopped || platform::MayBeConfined() ||
      platform::Syscall(SYS_faccessat, AT_FDCWD, program.path, F_OK) == -EFAULT ||
      SurveyEnvironment(environment).has_handoff) {
    return plan;
  }
  const char* const search_path = program.is_searched_for ? std::getenv("PATH") : nullptr;
  WithFiles([&] {
    plan.program = Examine(program, search_path);
    Obstacle& obstacle = plan.program.obstacle;
    if (!plan.program.exists && program.may_move && program.path[0] != '/')
      obstacle = Obstacle::kUnreadable;
    if (obstacle == Obstacle::kNone && !FindLibrary(plan)) obstacle = Obstacle::kLibraryOutOfReach;
    plan.follows = obstacle == Obstacle::kNone;
  });
  return plan;
}

// Returns the note's number, or -1.
int NoteIfUnwatched(const Plan& plan, int64_t pid, platform::Nanoseconds started) {
  int number = -1;
  if (plan.program.obstacle == Obstacle::kNone) return number;
  const recording::UnwatchedRecord record{pid, recording::MachineTime(started),
                                          plan.program.obstacle};
  WithFiles(
      [&] { number = WriteUnwatchedNote(inheritance->place, record, plan.program.binary.data()); });
  return number;
}

// Without a launcher, the user's own LD_PRELOAD begins with the library. Returns what follows it.
std::optional<std::string_view> AfterOwnLibrary(std::string_view list) {
  const auto base_name = [](std::string_view path) { return path.substr(path.rfind('/') + 1); };
  const std::string_view first = list.substr(0, list.find_first_of(": "));
  if (base_name(first) != base_name(inheritance->library)) return std::nullopt;
  return list.substr(std::min(first.size() + 1, list.size()));
}

// Calls `start` with the environment plus what the shim needs, which it will take out again. A
// program that cannot take the library gets the environment without it.
template <typename Start>
int WithShim(const Plan& plan, char* const* environment, Start start) {
  if (plan.program.obstacle == Obstacle::kNone) tracker::NoteStartedProgram();
  const Survey survey = SurveyEnvironment(environment);
  const bool had_preload = survey.preload != SIZE_MAX;
  std::string_view old = had_preload ? environment[survey.preload] + kPreload.size() : "";
  if (!plan.follows) {
    // Only another loader would stumble over it.
    const bool is_harmful = plan.program.obstacle == Obstacle::kMusl ||
                            plan.program.obstacle == Obstacle::kOlderGlibc ||
                            plan.program.obstacle == Obstacle::kOtherLibc;
    const auto rest = is_harmful ? AfterOwnLibrary(old) : std::nullopt;
    if (!rest) return start(environment);
    old = *rest;
  }
  const std::string_view library = plan.follows ? plan.library() : "";
  auto* preload = static_cast<char*>(alloca(kPreload.size() + library.size() + old.size() + 2));
  *Put(Put(Put(Put(preload, kPreload), library), had_preload && plan.follows ? ":" : ""), old) =
      '\0';

  auto** entries = static_cast<const char**>(alloca((survey.count + 3) * sizeof(char*)));
  const char** end = std::copy_n(environment, survey.count, entries);
  *(had_preload ? entries + survey.preload : end++) = preload;
  if (plan.follows) *end++ = inheritance->handoff_entry.c_str();
  *end = nullptr;
  return start(const_cast<char* const*>(entries));
}

template <typename Start>
int Replace(const Program& program, char* const* environment, Start start) {
  Ending(recording::Ending::kExec);
  const Plan plan = PlanFor(program, environment);
  const int note =
      plan.program.exists ? NoteIfUnwatched(plan, platform::ProcessId(), platform::Now()) : -1;
  const int result = WithShim(plan, environment, start);
  if (note >= 0) RemoveUnwatchedNote(inheritance->place, platform::ProcessId(), note);
  if (tracker::OwnsRecording()) tracker::Observe([](tracker::Tracker& t) { t.OnExecFailed(); });
  return result;
}

template <typename Start>
int Spawn(const Program& program, pid_t* child, char* const* environment, Start start) {
  const Plan plan = PlanFor(program, environment);
  const platform::Nanoseconds started = platform::Now();
  pid_t unasked = 0;
  if (child == nullptr) child = &unasked;
  const int error =
      WithShim(plan, environment, [&](char* const* given) { return start(child, given); });
  if (error == 0) NoteIfUnwatched(plan, *child, started);
  return error;
}

template <typename Function>
int Exec(Function& function, const char* path, char* const* arguments, char* const* environment) {
  return Replace({.path = path, .is_searched_for = &function == &real::execvpe}, environment,
                 [&](char* const* given) { return function(path, arguments, given); });
}

template <typename Function>
int ExecList(Function& function, const char* path, const char* first, va_list rest,
             bool has_environment) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (const char* each = first; each != nullptr; each = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** arguments = static_cast<const char**>(alloca(count * sizeof(char*)));
  for (size_t i = 0; i < count; ++i) arguments[i] = i == 0 ? first : va_arg(rest, const char*);
  return Exec(function, path, const_cast<char* const*>(arguments),
              has_environment ? va_arg(rest, char* const*) : environ);
}

size_t QuotedSize(std::string_view text) {
  return text.size() + (3 * std::ranges::count(text, '\''));
}

// For the inside of single quotes.
char* PutQuoted(char* out, std::string_view text) {
  for (const char& c : text) out = Put(out, c == '\'' ? "'\\''" : std::string_view(&c, 1));
  return out;
}

// libc starts the shell of system() and popen() by a path that no hook sees. So that shell is told
// to replace itself with a watched one, which then runs the command.
template <typename Start>
auto WithWatchedShell(const char* command, Start start) {
  if (command == nullptr) return start(command);
  const Plan plan = PlanFor({.path = "/bin/sh"}, environ);
  if (!plan.follows) return start(command);
  const size_t size = QuotedSize(command) + QuotedSize(plan.library()) +
                      QuotedSize(inheritance->handoff_entry) + 128;
  if (size > kLongestCommand) return start(command);
  char* const wrapped = static_cast<char*>(alloca(size));
  char* out = PutQuoted(Put(wrapped, "export '"), inheritance->handoff_entry);
  out = PutQuoted(Put(out, "' LD_PRELOAD='"), plan.library());
  out = PutQuoted(Put(out, R"('"${LD_PRELOAD+:$LD_PRELOAD}"; exec /bin/sh -c ')"), command);
  *Put(out, "' sh") = '\0';
  return start(wrapped);
}

}  // namespace

void FollowExec(const std::string& library, const std::string& handoff, const std::string& folder) {
  std::string host = platform::HostName();
  std::ranges::replace(host, '/', '_');
  const auto loader = platform::ModuleAt(getauxval(AT_BASE));
  inheritance = new Inheritance{library,
                                std::string(recording::kHandoffVariable) + "=" + handoff,
                                {folder, host},
                                loader ? platform::IdentifyFile(loader->name) : std::nullopt};
}

void UpdateHandoff(std::string_view entry) {
  if (inheritance == nullptr) return;
  const size_t at = inheritance->handoff_entry.rfind(entry.substr(0, entry.find('=') + 1));
  if (at != std::string::npos) Put(&inheritance->handoff_entry[at], entry);
}

void StopFollowingExec() { has_stopped = true; }

WHOHOLDS_HOOK("execve", int, Execve, (const char* path, char* const* argv, char* const* envp)) {
  return Exec(real::execve, path, argv, envp);
}

WHOHOLDS_HOOK("execv", int, Execv, (const char* path, char* const* argv)) {
  return Exec(real::execve, path, argv, environ);
}

WHOHOLDS_HOOK("execvpe", int, Execvpe, (const char* name, char* const* argv, char* const* envp)) {
  return Exec(real::execvpe, name, argv, envp);
}

WHOHOLDS_HOOK("execvp", int, Execvp, (const char* name, char* const* argv)) {
  return Exec(real::execvpe, name, argv, environ);
}

#define WHOHOLDS_LIST_HOOK(name, function, has_environment)                            \
  WHOHOLDS_HOOK(#name, int, Hook_##name, (const char* path, const char* first, ...)) { \
    va_list rest;                                                                      \
    va_start(rest, first);                                                             \
    const int result = ExecList(real::function, path, first, rest, has_environment);   \
    va_end(rest);                                                                      \
    return result;                                                                     \
  }

WHOHOLDS_LIST_HOOK(execl, execve, false)
WHOHOLDS_LIST_HOOK(execle, execve, true)
WHOHOLDS_LIST_HOOK(execlp, execvpe, false)

WHOHOLDS_HOOK("fexecve", int, Fexecve, (int fd, char* const* argv, char* const* envp)) {
  return Replace({.path = "", .folder = fd}, envp,
                 [&](char* const* given) { return real::fexecve(fd, argv, given); });
}

WHOHOLDS_HOOK("execveat", int, Execveat,
              (int fd, const char* path, char* const* argv, char* const* envp, int flags)) {
  return Replace({.path = path, .folder = fd}, envp, [&](char* const* given) {
    // glibc has had the function only since 2.34, but a program may find ours by dlsym.
    return real::execveat.address != nullptr
               ? real::execveat(fd, path, argv, given, flags)
               : static_cast<int>(real::syscall(SYS_execveat, fd, path, argv, given, flags));
  });
}

#define WHOHOLDS_SPAWN_HOOK(name, searches)                                                    \
  WHOHOLDS_HOOK(#name, int, Hook_##name,                                                       \
                (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,   \
                 const posix_spawnattr_t* attributes, char* const* argv, char* const* envp)) { \
    const Program program{                                                                     \
        .path = path, .is_searched_for = (searches), .may_move = actions != nullptr};          \
    return Spawn(program, child, envp, [&](pid_t* id, char* const* given) {                    \
      return real::name(id, path, actions, attributes, argv, given);                           \
    });                                                                                        \
  }

WHOHOLDS_SPAWN_HOOK(posix_spawn, false)
WHOHOLDS_SPAWN_HOOK(posix_spawnp, true)

WHOHOLDS_HOOK("system", int, System, (const char* command)) {
  return WithWatchedShell(command, [](const char* given) { return real::system(given); });
}

WHOHOLDS_HOOK("popen", FILE*, Popen, (const char* command, const char* mode)) {
  return WithWatchedShell(command, [&](const char* given) { return real::popen(given, mode); });
}

}  // namespace whoholds::hooks
