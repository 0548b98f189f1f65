#include "cli/attach/linux/wishes.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/attach/linux/remote_call.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kLongestWait = absl::Seconds(5);

absl::Status NotWatched(const Target& target) {
  return absl::FailedPreconditionError(
      absl::StrCat(target.Name(), " is not being watched; try: whoholds attach ", target.pid()));
}

// Where the record's fields lie in the file; zero if it has none of that size.
off_t FindWish(int file, size_t size) {
  recording::Header header;
  if (pread(file, &header, sizeof header, 0) != sizeof header || header.magic != recording::kMagic)
    return 0;
  recording::RecordHead head;
  for (uint64_t at = header.size; at < header.committed;
       at += RoundUp(sizeof head + head.fixed_size + head.tail_size, 8)) {
    if (pread(file, &head, sizeof head, at) != sizeof head || head.check != head.ExpectedCheck())
      break;
    if (head.type == recording::SnapshotWishRecord::kType)
      return head.fixed_size >= size ? at + sizeof head : 0;
  }
  return 0;
}

// Without tracing, the shim learns of the wish at its next large block, collection or sleep.
bool AskThroughRecording(const fs::path& recording) {
  const int file = open(recording.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (file < 0) return false;
  const absl::Cleanup closer = [&] { close(file); };
  const off_t at = FindWish(file, sizeof(uint64_t));
  auto wanted = static_cast<uint64_t>(absl::GetCurrentTimeNanos());
  if (at == 0 || pwrite(file, &wanted, sizeof wanted, at) != sizeof wanted) return false;
  for (const absl::Time end = absl::Now() + kLongestWait; wanted != 0 && absl::Now() < end;) {
    absl::SleepFor(absl::Milliseconds(10));
    if (pread(file, &wanted, sizeof wanted, at) != sizeof wanted) return false;
  }
  return wanted == 0;
}

}  // namespace

Target ProgramOf(const Target& target) {
  std::error_code ignored;
  if (target.HasShim() || !fs::read_symlink(target.ProcPath("exe"), ignored)
                               .filename()
                               .string()
                               .starts_with("whoholds"))
    return target;
  for (const pid_t pid : target.Children()) {
    if (Target child(pid); child.HasShim()) return child;
  }
  return target;
}

absl::StatusOr<std::string> AskForSnapshot(const Target& target) {
  if (const auto mappings = target.Mappings(); !mappings.ok()) return mappings.status();
  if (!target.HasShim()) return NotWatched(target);
  const absl::StatusOr<int> error = AskShim(target, {.order = recording::Order::kSnapshot});
  const std::string stale = "The paths are from the last snapshot that it took by itself, since ";
  if (!error.ok()) {
    const std::optional<fs::path> recording = target.Recording();
    if (!recording) return error.status();
    if (!absl::IsAborted(error.status()) && AskThroughRecording(*recording)) return "";
    return absl::StrCat(stale, error.status().message(), ".");
  }
  if (*error == EINVAL) return NotWatched(target);
  if (*error == EBUSY) return stale + "it is in the middle of a garbage collection.";
  return *error == 0 ? "" : "Outside CPython 3.10 to 3.15, paths need --native-holders.";
}

uint64_t WishForTally(const fs::path& recording) {
  const int file = open(recording.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (file < 0) return 0;
  const absl::Cleanup closer = [&] { close(file); };
  recording::SnapshotWishRecord wish;
  const off_t at = FindWish(file, sizeof wish);
  if (at == 0 || pread(file, &wish, sizeof wish, at) != sizeof wish) return 0;
  const uint64_t yes = 1;
  const off_t field = offsetof(recording::SnapshotWishRecord, tally_wanted);
  return pwrite(file, &yes, sizeof yes, at + field) == sizeof yes ? wish.tally_cost : 0;
}

}  // namespace whoholds::cli
