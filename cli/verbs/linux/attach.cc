// whoholds attach: watches a running process for a while, then reports on it.

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/arguments.h"
#include "cli/attach/linux/attachment.h"
#include "cli/attach/linux/remote_call.h"
#include "cli/messages.h"
#include "cli/monitor/device_monitor.h"
#include "cli/output/conclusion.h"
#include "cli/verbs/running_verbs.h"
#include "cli/verbs/verbs.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;
using recording::Order;

// A copy counts once it has been seen to last.
constexpr absl::Duration kShortestWatch = absl::Milliseconds(150);

absl::Duration duration = absl::InfiniteDuration();
bool only_stop = false;

std::string ParseDuration(std::string_view given, recording::Options& /*options*/) {
  const std::string text(given);
  const bool is_read =
      absl::ParseDuration(text, &duration) || absl::ParseDuration(text + "s", &duration);
  return is_read && duration >= absl::ZeroDuration()
             ? ""
             : "'" + text + "' is not a length of time such as 30, 1.5s or 10m";
}

Syntax AttachSyntax() {
  Syntax syntax = {
      .verb = "attach",
      .operands = "PID",
      .purpose = "Watches a process that is already running, then reports and leaves it running.",
      .options = {
          {"duration", 'd', "", "TIME", "until Ctrl-C, or until it ends", "How long to watch",
           false, ParseDuration, nullptr},
          {"stop", 0, "", "", "", "Only end the watch that a killed attach left behind", false,
           [](std::string_view, recording::Options&) {
             only_stop = true;
             return std::string();
           },
           nullptr}}};
  for (const recording::OptionSpec& spec : recording::OptionTable()) {
    if (spec.name != "warn" && spec.name != "live") syntax.options.push_back(spec);
  }
  return syntax;
}

void Wait(const Target& target, const sigset_t& interruptions) {
  const absl::Time end = absl::Now() + duration;
  absl::SleepFor(kShortestWatch);
  for (absl::Duration left; (left = end - absl::Now()) > absl::ZeroDuration();) {
    const timespec step = absl::ToTimespec(std::min(left, absl::Milliseconds(250)));
    if (sigtimedwait(&interruptions, nullptr, &step) > 0 || !target.IsRunning()) return;
  }
}

int Stop(const Target& target) {
  const std::optional<fs::path> recording = target.Recording();
  const absl::StatusOr<int> error =
      target.HasShim() ? AskShim(target, {.order = Order::kDetach}) : absl::StatusOr<int>(EINVAL);
  if (!error.ok()) return Fail(error.status());
  if (*error != 0) return Fail(absl::NotFoundError("nothing is attached to " + target.Name()));
  if (recording) {
    absl::FPrintF(stderr, "whoholds: stopped; for the report, run: whoholds report %s\n",
                  recording->parent_path().string());
  }
  return 0;
}

int Watch(const Target& target, const RunRecord& run, const recording::Options& options) {
  UseFilesAsOwnerOf(target);
  if (const absl::Status status = AttachTo(target, run, options); !status.ok()) return Fail(status);
  const sigset_t interruptions = HoldInterruptions();
  if (!options.quiet)
    absl::FPrintF(stderr, "whoholds: watching %s; Ctrl-C detaches\n", target.Name());
  DeviceMonitor devices(options, target.pid());
  Wait(target, interruptions);
  devices.Finish();

  const bool is_detached = DetachFrom(target);
  sigprocmask(SIG_UNBLOCK, &interruptions, nullptr);
  Evidence evidence;
  if (const absl::Status status = Gather(options.output, evidence); !status.ok())
    return Fail(status);
  const int verdict = Conclude(evidence, run, options);
  return is_detached ? verdict : kExitFailure;
}

}  // namespace

int AttachVerb(const std::vector<std::string>& words) {
  const absl::StatusOr<Arguments> arguments = ParseArguments(AttachSyntax(), words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  const absl::StatusOr<Target> target = Target::Find("attach", arguments->operands);
  if (!target.ok()) return Fail(target.status());
  if (target->pid() == getpid()) return Fail(absl::InvalidArgumentError("that is this command"));
  if (only_stop) return Stop(*target);

  recording::Options options = arguments->options;
  const absl::StatusOr<RunRecord> run = RunRecordOf(*target, options);
  if (!run.ok()) return Fail(run.status());
  if (options.output.empty()) {
    const fs::path program = run->command.empty() ? "process" : run->command.front();
    options.output =
        absl::StrCat("whoholds-", program.filename().string().substr(0, 200), "-", target->pid());
  }
  return Watch(*target, *run, options);
}

}  // namespace whoholds::cli
