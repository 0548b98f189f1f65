// whoholds attach: watches a running process for a while, then reports on it.

#include <sys/fsuid.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/arguments.h"
#include "cli/attach/linux/remote_call.h"
#include "cli/launch/shim_library.h"
#include "cli/messages.h"
#include "cli/monitor/device_monitor.h"
#include "cli/output/conclusion.h"
#include "cli/output/output_folder.h"
#include "cli/verbs/running_verbs.h"
#include "cli/verbs/verbs.h"
#include "platform/confinement.h"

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
    if (spec.name != "warn") syntax.options.push_back(spec);
  }
  return syntax;
}

// Under sudo, the folder must be one that the process can write in, and its owner can read.
void UseFilesAsOwnerOf(const Target& target) {
  const auto last_of = [&](const char* field) {
    const std::string ids = target.Status(field);
    return std::strtoul(ids.substr(ids.rfind('\t') + 1).c_str(), nullptr, 10);
  };
  if (geteuid() != 0) return;
  setfsgid(last_of("Gid"));
  setfsuid(last_of("Uid"));
}

absl::Status CheckSharedPath(const Target& target, const fs::path& path) {
  if (target.Sees(path)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(target.Name(), " cannot reach ", path.string(),
                   "; if it is in a container, install whoholds there and attach from inside"));
}

absl::Status Begin(const Target& target, recording::Options options, const fs::path& library) {
  options.output = fs::absolute(options.output);
  recording::Request request{.order = Order::kAttach};
  const std::string handoff = recording::EncodeHandoff(options);
  if (handoff.size() >= request.handoff.size()) return SystemError(ENAMETOOLONG, options.output);
  std::ranges::copy(handoff, request.handoff.begin());
  const absl::StatusOr<int> error = AskShim(target, request, library);
  if (!error.ok() || *error == 0) return error.status();
  if (*error == platform::kConfinedError) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot watch ", target.Name(), ": ", std::string(platform::kConfinedText)));
  }
  if (*error != EALREADY)
    return SystemError(*error, absl::StrCat(target.Name(), " cannot record in ", options.output));
  return absl::AlreadyExistsError(
      absl::StrCat(target.Name(), " is being watched already: try whoholds snapshot ", target.pid(),
                   ", or, if an earlier attach was killed, whoholds attach --stop ", target.pid()));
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
  const absl::StatusOr<fs::path> library = FindShim();
  if (!library.ok()) return Fail(library.status());
  if (const auto mappings = target.Mappings(); !mappings.ok()) return Fail(mappings.status());
  UseFilesAsOwnerOf(target);
  absl::Status status = target.HasShim() ? absl::OkStatus() : CheckSharedPath(target, *library);
  FolderClaim claim;
  if (status.ok()) status = claim.Take(options.output, options.force, EncodeRunRecord(run));
  if (status.ok()) status = CheckSharedPath(target, options.output);
  if (!status.ok()) return Fail(status);

  // From here on, an interruption ends the watch in good order.
  sigset_t interruptions;
  sigemptyset(&interruptions);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&interruptions, signal);
  sigprocmask(SIG_BLOCK, &interruptions, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  status = Begin(target, options, *library);
  if (status.ok() || absl::IsAborted(status)) claim.Commit();
  if (absl::IsAborted(status)) {
    return Fail(absl::AbortedError(absl::StrCat(
        status.message(), "; to end that watch, run: whoholds attach --stop ", target.pid())));
  }
  if (!status.ok()) return Fail(status);
  if (!options.quiet)
    absl::FPrintF(stderr, "whoholds: watching %s; Ctrl-C detaches\n", target.Name());
  DeviceMonitor devices(options, target.pid());
  Wait(target, interruptions);
  devices.Finish();

  // After an exec, the shim is gone.
  if (target.HasShim()) status = AskShim(target, {.order = Order::kDetach}).status();
  const bool is_left_attached = !status.ok() && !absl::IsNotFound(status);
  if (is_left_attached) {
    LogError(absl::StrCat("cannot detach: ", status.message(),
                          "; to try again, run: whoholds attach --stop ", target.pid()));
  }
  sigprocmask(SIG_UNBLOCK, &interruptions, nullptr);
  Evidence evidence;
  if (status = Gather(options.output, evidence); !status.ok()) return Fail(status);
  const int verdict = Conclude(evidence, run, options);
  return is_left_attached ? kExitFailure : verdict;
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
  RunRecord run;
  run.command = CommandToShow(target->Command(), options, target->ProcPath("cwd"));
  run.min_finding = options.min_finding;
  run.no_source = options.no_source;
  run.minor = options.minor;
  run.my_code = options.my_code;
  run.attached = true;
  if (!options.suppressions.empty()) {
    const absl::StatusOr<std::string> rules = ReadSuppressions(options.suppressions);
    if (!rules.ok()) return Fail(rules.status());
    run.suppressions = *rules;
  }
  if (options.output.empty()) {
    const fs::path program = run.command.empty() ? "process" : run.command.front();
    options.output =
        absl::StrCat("whoholds-", program.filename().string().substr(0, 200), "-", target->pid());
  }
  return Watch(*target, run, options);
}

}  // namespace whoholds::cli
