#include "hooks/libc/unwatched_note.h"

#include <alloca.h>
#include <sys/resource.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "platform/linux/keeper.h"
#include "platform/linux/syscall.h"
#include "platform/range.h"
#include "recording/writer.h"

namespace whoholds::hooks {
namespace {

constexpr int kMostNotesOfOneId = 100;

// Calls `use` with <folder>/<host>-<pid>-<number> and the suffix.
template <typename Use>
int64_t WithNotePath(const NotePlace& place, int64_t pid, int number, Use use) {
  const size_t room = place.folder.size() + place.host.size() + 64;
  char* const path = static_cast<char*>(alloca(room));
  char* end = path;
  const auto add = [&](std::string_view text) { end += text.copy(end, text.size()); };
  add(place.folder);
  add("/");
  add(place.host);
  for (const int64_t each : {pid, int64_t{number}}) {
    add("-");
    end = std::to_chars(end, path + room, each).ptr;
  }
  add(recording::kUnwatchedSuffix);
  *end = '\0';
  return use(path);
}

}  // namespace

int WriteUnwatchedNote(const NotePlace& place, const recording::UnwatchedRecord& record,
                       std::string_view program) {
  const size_t tail = place.host.size() + 1 + program.size();
  const auto head = recording::RecordHead::Of(record.kType, sizeof record, tail);
  recording::Header header;
  header.committed = sizeof header + sizeof head + sizeof record + RoundUp(tail, 8);
  rlimit limit{};
  platform::Syscall(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  if (header.committed > limit.rlim_cur) return -1;
  char* const bytes = static_cast<char*>(alloca(header.committed));
  char* end = static_cast<char*>(std::memset(bytes, 0, header.committed));
  for (const std::string_view part :
       {recording::BytesOf(&header, 1), recording::BytesOf(&head, 1),
        recording::BytesOf(&record, 1), std::string_view(place.host.c_str(), place.host.size() + 1),
        program}) {
    end += part.copy(end, part.size());
  }
  for (int number = 0; number < kMostNotesOfOneId; ++number) {
    const platform::Descriptor file(WithNotePath(place, record.pid, number, [](const char* path) {
      return platform::OpenInOutputFolder(path, true);
    }));
    if (file.error() == EEXIST) continue;
    if (file.error() != 0) break;
    platform::Syscall(SYS_fchmod, file.get(), 0600);  // Whatever the host's umask is.
    platform::Syscall(SYS_write, file.get(), bytes, header.committed);
    return number;
  }
  return -1;
}

void RemoveUnwatchedNote(const NotePlace& place, int64_t pid, int number) {
  WithNotePath(place, pid, number,
               [](const char* path) { return platform::Syscall(SYS_unlinkat, AT_FDCWD, path, 0); });
}

}  // namespace whoholds::hooks
