// whoholds top: shows a run's memory as it changes.

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/arguments.h"
#include "cli/attach/linux/attachment.h"
#include "cli/attach/linux/wishes.h"
#include "cli/borrowed_option.h"
#include "cli/messages.h"
#include "cli/top/linux/viewer.h"
#include "cli/verbs/running_verbs.h"
#include "cli/verbs/verbs.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

Syntax TopSyntax() {
  return {
      .verb = "top",
      .operands = "PID|DIR",
      .purpose = "Shows where a program's memory is, and how that changes. It attaches if it must.",
      .options = {
          {"once", 0, "", "", "", "Print one screen, as without a terminal", false, nullptr,
           nullptr},
          Borrow("output", "DIR", "a temporary one", "The folder to record in, if it attaches"),
          Borrow("force", "", "", "Replace an earlier run in that folder")}};
}

int ShowFolder(const fs::path& folder, bool once) {
  // Long enough for a rate of change.
  constexpr absl::Duration kBetweenTwoLooks = absl::Seconds(2);
  const sigset_t interruptions = HoldInterruptions();
  Feed feed(folder);
  absl::StatusOr<report::LiveView> view = feed.Look();
  if (!view.ok()) return Fail(view.status());
  if (!once) {
    absl::StatusOr<std::unique_ptr<Terminal>> terminal = Terminal::Open();
    if (terminal.ok()) {
      View(feed, *std::move(view), *std::move(terminal), interruptions);
      return 0;
    }
    if (!absl::IsNotFound(terminal.status()))
      LogWarning(std::string(terminal.status().message()) + ", so here is one screen");
  }
  for (int look = 0; look < 2 && view.ok() && view->is_running; ++look) {
    feed.Prompt();
    absl::SleepFor(kBetweenTwoLooks / 2);
    view = feed.Look();
  }
  if (!view.ok()) return Fail(view.status());
  for (const report::ScreenLine& line :
       report::LayOutOverview(*view, Terminal::OfStandardOutput(), std::nullopt))
    absl::PrintF("%s\n", line.text);
  return 0;
}

int AttachAndShow(const Target& target, recording::Options options, bool once) {
  const absl::StatusOr<RunRecord> run = RunRecordOf(target, options);
  if (!run.ok()) return Fail(run.status());
  UseFilesAsOwnerOf(target);
  bool is_temporary = options.output.empty();
  if (is_temporary) {
    options.output = fs::temp_directory_path() / "whoholds-top-XXXXXX";
    if (mkdtemp(options.output.data()) == nullptr)
      return Fail(SystemError(errno, "cannot make " + options.output));
  }
  const absl::Cleanup remover = [&] {
    std::error_code ignored;
    if (is_temporary) fs::remove_all(options.output, ignored);
  };
  if (const absl::Status status = AttachTo(target, *run, options); !status.ok())
    return Fail(status);
  bool is_detached = false;
  int verdict = kExitFailure;
  {
    const absl::Cleanup detacher = [&] { is_detached = DetachFrom(target); };
    verdict = ShowFolder(options.output, once);
  }
  return is_detached ? verdict : kExitFailure;
}

}  // namespace

int TopVerb(const std::vector<std::string>& words) {
  const absl::StatusOr<Arguments> arguments = ParseArguments(TopSyntax(), words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  if (arguments->operands.size() != 1) {
    LogError("one process or folder is needed; write: whoholds top [OPTIONS] PID|DIR");
    return kExitFailure;
  }
  const bool once = arguments->given.contains("once");
  const std::string& operand = arguments->operands[0];
  if (operand.find_first_not_of("0123456789") != std::string::npos)
    return ShowFolder(operand, once);
  const absl::StatusOr<Target> named = Target::Find("top", arguments->operands);
  if (!named.ok()) return Fail(named.status());
  if (named->pid() == getpid()) return Fail(absl::InvalidArgumentError("that is this command"));
  const Target target = ProgramOf(*named);
  const std::optional<fs::path> recording = target.Recording();
  return recording ? ShowFolder(recording->parent_path(), once)
                   : AttachAndShow(target, arguments->options, once);
}

}  // namespace whoholds::cli
