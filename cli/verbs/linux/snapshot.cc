// whoholds snapshot: prints who holds a watched process's memory now.

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "analysis/account/account.h"
#include "analysis/gpu/devices.h"
#include "analysis/tables/present.h"
#include "cli/arguments.h"
#include "cli/attach/linux/remote_call.h"
#include "cli/messages.h"
#include "cli/output/conclusion.h"
#include "cli/verbs/running_verbs.h"
#include "report/account_words.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kLongestWait = absl::Seconds(5);
constexpr size_t kMostAccountLines = 10;

// The id that a shell gives for `whoholds run ... &` is the launcher's.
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

absl::Status NotWatched(const Target& target) {
  return absl::FailedPreconditionError(
      absl::StrCat(target.Name(), " is not being watched; try: whoholds attach ", target.pid()));
}

// Where the record's fields lie in the file; zero if it has none.
off_t FindWish(int file) {
  recording::Header header;
  if (pread(file, &header, sizeof header, 0) != sizeof header || header.magic != recording::kMagic)
    return 0;
  recording::RecordHead head;
  for (uint64_t at = header.size; at < header.committed;
       at += RoundUp(sizeof head + head.fixed_size + head.tail_size, 8)) {
    if (pread(file, &head, sizeof head, at) != sizeof head || head.check != head.ExpectedCheck())
      break;
    if (head.type == recording::SnapshotWishRecord::kType) return at + sizeof head;
  }
  return 0;
}

// Without tracing, the shim learns of the wish at its next large block, collection or sleep.
bool AskThroughRecording(const fs::path& recording) {
  const int file = open(recording.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  if (file < 0) return false;
  const absl::Cleanup closer = [&] { close(file); };
  const off_t at = FindWish(file);
  recording::SnapshotWishRecord wish{.wanted = static_cast<uint64_t>(absl::GetCurrentTimeNanos())};
  if (at == 0 || pwrite(file, &wish, sizeof wish, at) != sizeof wish) return false;
  for (const absl::Time end = absl::Now() + kLongestWait; wish.wanted != 0 && absl::Now() < end;) {
    absl::SleepFor(absl::Milliseconds(10));
    if (pread(file, &wish, sizeof wish, at) != sizeof wish) return false;
  }
  return wish.wanted == 0;
}

// Returns what the reader should know about the answer, if anything.
absl::StatusOr<std::string> Ask(const Target& target) {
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

std::string Resident(const Target& target, const char* field) {
  return report::FormatBytes(std::strtoull(target.Status(field).c_str(), nullptr, 10) * kKiB);
}

void PrintAccount(const std::vector<analysis::AccountRow>& account) {
  for (const std::string& line : report::AccountLines(account, kMostAccountLines))
    absl::PrintF("%s\n", report::Printable(line));
}

void PrintRow(const analysis::Holder& row) {
  const std::string what =
      absl::StrCat(report::Count(row.count, "block"),
                   row.role == analysis::HolderRole::kNone ? "" : ", ", report::NameOf(row.role));
  absl::PrintF("%9s  %-7s  %s\n", report::FormatBytes(row.bytes), report::NameOf(row.memory),
               report::Printable(row.holders.empty() ? "(no path)" : row.holders.front()));
  absl::PrintF(
      "%20s%s%s\n", "", what,
      row.sites.empty() ? "" : ", from " + report::Printable(report::DescribePlace(row.sites[0])));
}

}  // namespace

int SnapshotVerb(const std::vector<std::string>& words) {
  const absl::StatusOr<Arguments> arguments =
      ParseArguments({.verb = "snapshot",
                      .operands = "PID",
                      .purpose = "Prints who holds the memory of a watched process now.",
                      .options = {}},
                     words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  const absl::StatusOr<Target> named = Target::Find("snapshot", arguments->operands);
  if (!named.ok()) return Fail(named.status());
  const Target target = ProgramOf(*named);
  const absl::StatusOr<std::string> caveat = Ask(target);
  if (!caveat.ok()) return Fail(caveat.status());

  const fs::path path = target.Recording().value_or("");
  Evidence evidence;
  if (!path.empty()) Gather(path.parent_path(), evidence).IgnoreError();
  const auto image = std::ranges::find(evidence.recordings, path, &recording::Recording::path);
  if (image == evidence.recordings.end()) {
    return Fail(absl::NotFoundError(
        absl::StrCat("the recording of ", target.Name(), " was removed or cannot be read")));
  }
  absl::PrintF("%s has %s resident: %s private, %s file-backed, %s shared\n", target.Name(),
               Resident(target, "VmRSS"), Resident(target, "RssAnon"), Resident(target, "RssFile"),
               Resident(target, "RssShmem"));
  analysis::Run run(evidence.recordings);
  PrintAccount(analysis::PresentAccount(run, *image));
  for (const analysis::Device& device : analysis::PresentDevices(run, *image)) {
    absl::PrintF("\nOn %s it has %s:\n", device.name, report::FormatBytes(device.last));
    PrintAccount(device.account);
  }
  const std::vector<analysis::Holder> rows = analysis::PresentHolders(run, *image);
  absl::PrintF("%s", rows.empty() ? "\nIt holds no large block.\n" : "\nIts large blocks:\n");
  for (const analysis::Holder& row : rows) PrintRow(row);
  if (!caveat->empty()) absl::PrintF("\n%s\n", report::Printable(*caveat));
  return 0;
}

}  // namespace whoholds::cli
