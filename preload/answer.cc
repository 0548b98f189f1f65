#include "preload/answer.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>

#include "hooks/libc/real.h"
#include "platform/linux/syscall.h"
#include "recording/question.h"

namespace whoholds::preload {
namespace {

using platform::Syscall;
using recording::AnswerEnd;

constexpr size_t kMostWords = 32;

// On pages of its own, which no hook sees: an answer must not show up in the next one.
struct StoredAnswer {
  whoholds_answer answer;
  size_t mapped;

  char* room() { return reinterpret_cast<char*>(this + 1); }
};

// With that many bytes of room, and a NUL after them.
StoredAnswer* NewAnswer(size_t room) {
  const size_t size = sizeof(StoredAnswer) + room + 1;
  const int64_t pages =
      Syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages < 0) return nullptr;
  auto* stored = new (reinterpret_cast<void*>(pages)) StoredAnswer{.mapped = size};
  stored->answer = {.text = stored->room(), .json = ""};
  return stored;
}

// The library is in lib/ beside bin/, or in the command's own folder. It may have come by a link.
FixedPath FindCommand(const FixedPath& library) {
  std::array<char, PATH_MAX> resolved{};
  FixedPath command;
  if (realpath(library.c_str(), resolved.data()) != nullptr) {
    const std::string_view path = resolved.data();
    for (const char* rest : {"/../bin/whoholds", "/whoholds"}) {
      command.Set({path.substr(0, path.rfind('/')), rest});
      if (access(command.c_str(), X_OK) == 0) return command;
    }
  }
  command.Set({"whoholds"});
  return command;
}

// Returns 0 or an errno. Its environment is empty, so that no preload watches it.
int RunCommand(const char* const* arguments, int output) {
  posix_spawn_file_actions_t actions;
  if (const int error = posix_spawn_file_actions_init(&actions); error != 0) return error;
  int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t child = 0;
  const std::array<char*, 1> environment{};
  if (error == 0) {
    error = hooks::real::posix_spawnp(&child, arguments[0], &actions, nullptr,
                                      const_cast<char* const*>(arguments), environment.data());
  }
  posix_spawn_file_actions_destroy(&actions);
  // The host may reap it first, or ignore its children, so its output alone says how it went.
  while (error == 0 && Syscall(SYS_wait4, child, nullptr, 0, nullptr) == -EINTR) {
  }
  return error;
}

whoholds_status ReadAnswer(int output, whoholds_answer** answer) {
  const int64_t size = Syscall(SYS_lseek, output, 0, SEEK_END);
  if (size <= 0) return Reply(WHOHOLDS_FAILED, answer, {"the whoholds command gave no answer"});
  StoredAnswer* stored = NewAnswer(size);
  if (stored == nullptr) return WHOHOLDS_FAILED;
  *answer = &stored->answer;
  for (int64_t done = 0, step = 0; done < size; done += step) {
    step = Syscall(SYS_pread64, output, stored->room() + done, size - done, done);
    if (step <= 0) return WHOHOLDS_FAILED;
  }
  if (static_cast<size_t>(size) < sizeof(AnswerEnd)) return WHOHOLDS_FAILED;
  const size_t before = size - sizeof(AnswerEnd);
  AnswerEnd end;
  std::memcpy(&end, stored->room() + before, sizeof end);
  if (end.magic != AnswerEnd::kMagic || end.json_size > before ||
      end.text_size > before - end.json_size)
    return WHOHOLDS_FAILED;
  const char* json = stored->room() + before - end.json_size;
  stored->answer = {end.count, end.bytes, json - end.text_size, json};
  return end.was_refused != 0 ? WHOHOLDS_INVALID_ARGUMENT : WHOHOLDS_OK;
}

}  // namespace

whoholds_status Reply(whoholds_status status, whoholds_answer** answer,
                      std::initializer_list<std::string_view> text) {
  if (answer == nullptr) return status;
  size_t size = 0;
  for (const std::string_view part : text) size += part.size();
  StoredAnswer* stored = NewAnswer(size);
  *answer = stored != nullptr ? &stored->answer : nullptr;
  if (stored == nullptr) return status;
  char* at = stored->room();
  for (const std::string_view part : text) at += part.copy(at, part.size());
  if (size == 0 && status != WHOHOLDS_OK) stored->answer.text = whoholds_status_text(status);
  return status;
}

whoholds_status Ask(const Subject& subject, const char* question, const char* const* words,
                    whoholds_answer** answer) {
  *answer = nullptr;
  const FixedPath command = FindCommand(subject.library);
  std::array<const char*, kMostWords + 1> arguments = {command.c_str(), recording::kAnswerVerb,
                                                       question, subject.recording.c_str()};
  size_t count = 4;
  if (!subject.suppressions.empty()) arguments[count++] = subject.suppressions.c_str();
  if (subject.no_source) arguments[count++] = "no-source";
  for (; words != nullptr && *words != nullptr; ++words) {
    if (count == kMostWords) return Reply(WHOHOLDS_INVALID_ARGUMENT, answer, {"too many options"});
    arguments[count++] = *words;
  }
  const auto output = static_cast<int>(Syscall(SYS_memfd_create, "whoholds", MFD_CLOEXEC));
  const int error = output < 0 ? -output : RunCommand(arguments.data(), output);
  const whoholds_status status =
      error == 0 ? ReadAnswer(output, answer)
                 : Reply(WHOHOLDS_FAILED, answer,
                         {"cannot run ", command.c_str(), ": ", strerrordesc_np(error)});
  if (output >= 0) Syscall(SYS_close, output);
  return status;
}

void FreeAnswer(whoholds_answer* answer) {
  if (answer != nullptr)
    Syscall(SYS_munmap, answer, reinterpret_cast<StoredAnswer*>(answer)->mapped);
}

}  // namespace whoholds::preload
