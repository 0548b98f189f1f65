// whoholds snapshot: prints who holds a watched process's memory now.

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/tables/present.h"
#include "cli/arguments.h"
#include "cli/attach/linux/wishes.h"
#include "cli/messages.h"
#include "cli/output/conclusion.h"
#include "cli/verbs/running_verbs.h"
#include "report/text/present_text.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

std::string Resident(const Target& target, const char* field) {
  return report::FormatBytes(std::strtoull(target.Status(field).c_str(), nullptr, 10) * kKiB);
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
  const absl::StatusOr<std::string> caveat = AskForSnapshot(target);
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
  absl::PrintF("%s", report::RenderPresent(analysis::PresentOf(run, *image)));
  if (!caveat->empty()) absl::PrintF("\n%s\n", report::Printable(*caveat));
  return 0;
}

}  // namespace whoholds::cli
