// These hooks run in vfork children too, so they build on the stack and change nothing else.

#include "hooks/libc/exec.h"

#include <alloca.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <string_view>

#include "hooks/hook.h"
#include "hooks/libc/lifetime.h"
#include "hooks/libc/real.h"
#include "recording/options/options.h"

namespace whoholds::hooks {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr size_t kLongestCommand = 16 * kKiB;

struct Inheritance {
  std::string library;
  std::string handoff_entry;  // NAME=value
};
Inheritance* inheritance = nullptr;
std::atomic<bool> has_stopped{false};

// The loader complains aloud about a library that it cannot find, as after a chroot.
bool CanFollow() {
  if (inheritance == nullptr || has_stopped) return false;
  const int saved_errno = errno;
  const bool readable = access(inheritance->library.c_str(), R_OK) == 0;
  errno = saved_errno;
  return readable;
}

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

// Calls `start` with the environment plus what the shim needs, which it will take out again.
template <typename Start>
int WithShim(char* const* environment, Start start) {
  const Survey survey = SurveyEnvironment(environment);
  if (survey.has_handoff || !CanFollow()) return start(environment);
  const bool had_preload = survey.preload != SIZE_MAX;
  const std::string_view old = had_preload ? environment[survey.preload] + kPreload.size() : "";
  auto* preload =
      static_cast<char*>(alloca(kPreload.size() + inheritance->library.size() + old.size() + 2));
  *Put(Put(Put(Put(preload, kPreload), inheritance->library), had_preload ? ":" : ""), old) = '\0';

  auto** entries = static_cast<const char**>(alloca((survey.count + 3) * sizeof(char*)));
  const char** end = std::copy_n(environment, survey.count, entries);
  *(had_preload ? entries + survey.preload : end++) = preload;
  *end++ = inheritance->handoff_entry.c_str();
  *end = nullptr;
  return start(const_cast<char* const*>(entries));
}

template <typename Start>
int Replace(char* const* environment, Start start) {
  Ending(recording::Ending::kExec);
  const int result = WithShim(environment, start);
  if (tracker::OwnsRecording()) tracker::Observe([](tracker::Tracker& t) { t.OnExecFailed(); });
  return result;
}

template <typename Function>
int Exec(Function& function, const char* path, char* const* arguments, char* const* environment) {
  return Replace(environment, [&](char* const* given) { return function(path, arguments, given); });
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
  if (command == nullptr || SurveyEnvironment(environ).has_handoff || !CanFollow())
    return start(command);
  const size_t size = QuotedSize(command) + QuotedSize(inheritance->library) +
                      QuotedSize(inheritance->handoff_entry) + 128;
  if (size > kLongestCommand) return start(command);
  char* const wrapped = static_cast<char*>(alloca(size));
  char* out = PutQuoted(Put(wrapped, "export '"), inheritance->handoff_entry);
  out = PutQuoted(Put(out, "' LD_PRELOAD='"), inheritance->library);
  out = PutQuoted(Put(out, R"('"${LD_PRELOAD+:$LD_PRELOAD}"; exec /bin/sh -c ')"), command);
  *Put(out, "' sh") = '\0';
  return start(wrapped);
}

}  // namespace

void FollowExec(const std::string& library, const std::string& handoff) {
  inheritance = new Inheritance{library, std::string(recording::kHandoffVariable) + "=" + handoff};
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
  return Replace(envp, [&](char* const* given) { return real::fexecve(fd, argv, given); });
}

WHOHOLDS_HOOK("execveat", int, Execveat,
              (int fd, const char* path, char* const* argv, char* const* envp, int flags)) {
  return Replace(envp,
                 [&](char* const* given) { return real::execveat(fd, path, argv, given, flags); });
}

#define WHOHOLDS_SPAWN_HOOK(name)                                                              \
  WHOHOLDS_HOOK(#name, int, Hook_##name,                                                       \
                (pid_t * child, const char* path, const posix_spawn_file_actions_t* actions,   \
                 const posix_spawnattr_t* attributes, char* const* argv, char* const* envp)) { \
    return WithShim(envp, [&](char* const* given) {                                            \
      return real::name(child, path, actions, attributes, argv, given);                        \
    });                                                                                        \
  }

WHOHOLDS_SPAWN_HOOK(posix_spawn)
WHOHOLDS_SPAWN_HOOK(posix_spawnp)

WHOHOLDS_HOOK("system", int, System, (const char* command)) {
  return WithWatchedShell(command, [](const char* given) { return real::system(given); });
}

WHOHOLDS_HOOK("popen", FILE*, Popen, (const char* command, const char* mode)) {
  return WithWatchedShell(command, [&](const char* given) { return real::popen(given, mode); });
}

}  // namespace whoholds::hooks
