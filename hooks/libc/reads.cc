// read and its kin. Each calls the real function first, which stays a cancellation point.

#include <cerrno>
#include <optional>

#include "hooks/hook.h"
#include "hooks/libc/real.h"
#include "hooks/small_reads.h"
#include "platform/files.h"
#include "platform/memory.h"

namespace whoholds::hooks {
namespace {

using tracker::IsLarge;
using tracker::Observe;
using tracker::Tracker;

constexpr off_t kAtPosition = -1;

std::optional<uint64_t> StartOf(int fd, off_t offset, size_t size) {
  if (offset != kAtPosition) return offset;
  const auto position = platform::PositionOf(fd);
  return position && *position >= size ? std::optional(*position - size) : std::nullopt;
}

ssize_t AfterRead(ssize_t size, int fd, void* buffer, off_t offset) {
  if (size <= 0) return size;
  if (IsLarge(size)) {
    Observe([&](Tracker& t) { t.OnRead(Range::At(buffer, size), fd, StartOf(fd, offset, size)); });
  } else {
    CountSmallRead(fd, size);
  }
  return size;
}

ssize_t AfterScatter(ssize_t size, int fd, const iovec* parts, int count, off_t offset) {
  if (size <= 0 || !IsLarge(size)) return AfterRead(size, fd, nullptr, offset);
  Observe([&](Tracker& t) {
    std::optional<uint64_t> at = StartOf(fd, offset, size);
    uint64_t left = size;
    iovec part{};
    for (int i = 0;
         i < count && left > 0 && platform::ReadMemory(Range::At(parts + i, sizeof part), &part);
         ++i) {
      const uint64_t filled = std::min(left, part.iov_len);
      if (filled > 0) t.OnRead(Range::At(part.iov_base, filled), fd, at);
      left -= filled;
      if (at) *at += filled;
    }
  });
  return size;
}

size_t AfterStreamRead(size_t items, size_t item_size, void* buffer, FILE* stream) {
  const size_t size = items * item_size;
  if (size == 0 || !tracker::IsWatching()) return items;
  const int saved_errno = errno;
  const int fd = fileno_unlocked(stream);
  // Only a regular file is asked for its position: another stream might run the host's code.
  if (IsLarge(size) && tracker::MayObserve() && platform::IdentifyFile(fd)) {
    const off_t end = ftello(stream);
    if (end >= static_cast<off_t>(size)) AfterRead(size, fd, buffer, end - size);
  } else if (IsLarge(size)) {
    Observe([&](Tracker& t) { t.OnRead(Range::At(buffer, size), fd, std::nullopt); });
  } else {
    CountSmallRead(fd, size);
  }
  errno = saved_errno;
  return items;
}

}  // namespace

WHOHOLDS_HOOK("read", ssize_t, Read, (int fd, void* buffer, size_t size)) {
  return AfterRead(real::read(fd, buffer, size), fd, buffer, kAtPosition);
}

WHOHOLDS_HOOK("__read_chk", ssize_t, ReadChecked,
              (int fd, void* buffer, size_t size, size_t room)) {
  return AfterRead(real::__read_chk(fd, buffer, size, room), fd, buffer, kAtPosition);
}

WHOHOLDS_HOOK("pread", ssize_t, Pread, (int fd, void* buffer, size_t size, off_t offset)) {
  return AfterRead(real::pread(fd, buffer, size, offset), fd, buffer, offset);
}
WHOHOLDS_ALIAS("pread64", "pread");

WHOHOLDS_HOOK("__pread_chk", ssize_t, PreadChecked,
              (int fd, void* buffer, size_t size, off_t offset, size_t room)) {
  return AfterRead(real::__pread_chk(fd, buffer, size, offset, room), fd, buffer, offset);
}
WHOHOLDS_ALIAS("__pread64_chk", "__pread_chk");

WHOHOLDS_HOOK("readv", ssize_t, Readv, (int fd, const iovec* parts, int count)) {
  return AfterScatter(real::readv(fd, parts, count), fd, parts, count, kAtPosition);
}

WHOHOLDS_HOOK("preadv", ssize_t, Preadv, (int fd, const iovec* parts, int count, off_t offset)) {
  return AfterScatter(real::preadv(fd, parts, count, offset), fd, parts, count, offset);
}
WHOHOLDS_ALIAS("preadv64", "preadv");

WHOHOLDS_HOOK("preadv2", ssize_t, Preadv2,
              (int fd, const iovec* parts, int count, off_t offset, int flags)) {
  return AfterScatter(real::preadv2(fd, parts, count, offset, flags), fd, parts, count, offset);
}
WHOHOLDS_ALIAS("preadv64v2", "preadv2");

#define WHOHOLDS_STREAM_HOOKS(name)                                                                \
  WHOHOLDS_HOOK(#name, size_t, Hook_##name, (void* to, size_t size, size_t count, FILE* stream)) { \
    return AfterStreamRead(real::name(to, size, count, stream), size, to, stream);                 \
  }                                                                                                \
  WHOHOLDS_HOOK("__" #name "_chk", size_t, Checked_##name,                                         \
                (void* to, size_t room, size_t size, size_t count, FILE* stream)) {                \
    return AfterStreamRead(real::__##name##_chk(to, room, size, count, stream), size, to, stream); \
  }

WHOHOLDS_STREAM_HOOKS(fread)
WHOHOLDS_STREAM_HOOKS(fread_unlocked)

}  // namespace whoholds::hooks
