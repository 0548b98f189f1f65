// whoholds run: watches a program, then reports on it.

#include <csignal>
#include <exception>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/arguments.h"
#include "cli/files.h"
#include "cli/launch/folder_keeper.h"
#include "cli/launch/launcher.h"
#include "cli/launch/live_run.h"
#include "cli/launch/program.h"
#include "cli/launch/run_key.h"
#include "cli/launch/shim_library.h"
#include "cli/messages.h"
#include "cli/monitor/cycle_warner.h"
#include "cli/monitor/device_monitor.h"
#include "cli/monitor/tree_monitor.h"
#include "cli/output/conclusion.h"
#include "cli/output/output_folder.h"
#include "cli/output/path_lock.h"
#include "cli/output/progress_lines.h"
#include "cli/output/run_record.h"
#include "cli/system.h"
#include "cli/verbs/verbs.h"
#include "recording/secrets/secrets.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

fs::path OutputFolder(const recording::Options& options, const std::string& program, Pid pid) {
  if (!options.output.empty()) return options.output;
  const std::string stem =
      absl::StrCat("whoholds-", fs::path(program).filename().string().substr(0, 200), "-", pid);
  // Windows and containers soon give an id out again.
  std::string name = stem;
  std::error_code ignored;
  for (int count = 2; !options.force && fs::exists(name, ignored); ++count)
    name = absl::StrCat(stem, ".", count);
  return name;
}

// Whatever goes wrong in here, the caller must still be able to end as the program ended.
int ReportOn(RunRecord run, const fs::path& own_folder, std::optional<PathLock>& in_progress,
             const recording::Options& options) try {
  const fs::path folder = options.output;
  const bool is_shared = own_folder != folder;
  std::error_code ignored;
  const bool was_deleted = !fs::exists(own_folder / kRunRecordName, ignored);
  if (std::vector<fs::path> created; was_deleted) {
    CreateFolder(own_folder, created).IgnoreError();
    run.obstacle = own_folder.string() + " was deleted while the program ran, with its recordings";
  }
  std::optional<PathLock> turn;
  if (is_shared) turn.emplace(folder);
  const absl::Status saved = ReplaceFile(own_folder / kRunRecordName, EncodeRunRecord(run));
  in_progress.reset();
  if (is_shared && saved.ok()) {
    // After a failure the other ranks' launchers may be killed, so the first to fail reports too.
    const bool first_failure = run.exit.code != 0 && !fs::exists(folder / kJsonReportName, ignored);
    if (!first_failure && IsInProgress(folder)) return 0;
    RunRecord job = ReadRunRecord(folder).value_or(run);
    job.scripts = std::move(run.scripts);
    run = std::move(job);
  }
  const ProgressLines progress(options.quiet);
  Evidence evidence;
  if (const absl::Status status = Gather(folder, evidence); !status.ok()) return Fail(status);
  const int verdict = Conclude(evidence, run, options);
  if (was_deleted && verdict != kExitFailure) return Fail(absl::DataLossError(run.obstacle));
  return saved.ok() || verdict == kExitFailure ? verdict : Fail(saved);
} catch (const std::exception& error) {
  LogError(absl::StrCat("cannot analyse the recordings in ", options.output, ": ", error.what()));
  return kExitFailure;
}

// torchrun does not count a restart after nodes have come or gone, for which it stops the ranks
// with a signal. So with --force, only a run of the same job that was stopped is not replaced.
bool IsEarlierAttempt(const fs::path& folder, const std::string& job, bool force) {
  const RunRecord earlier = ReadRunRecord(folder).value_or(RunRecord{});
  const bool was_stopped = !earlier.exit.code && earlier.exit.signal != SIGINT;
  return !job.empty() && earlier.job == job && (was_stopped || !force);
}

int Watch(const std::string& program, const std::vector<std::string>& command, RunRecord run,
          recording::Options options) {
  const absl::StatusOr<fs::path> library = FindShim();
  if (!library.ok()) return Fail(library.status());
  const absl::StatusOr<std::string> preload = LoadablePath(*library);
  if (!preload.ok()) return Fail(preload.status());
  // The shim needs an absolute path, because the program may change its directory.
  const fs::path here = fs::path(options.output).is_absolute() ? "" : fs::current_path();
  // Without -o, each rank has a folder to itself anyway.
  std::optional<RankPlace> place = options.output.empty() ? std::nullopt : OwnRankPlace();
  const fs::path shared_folder = options.output;
  if (place) run.job = OwnJob();
  while (place && IsEarlierAttempt(shared_folder / place->FolderName(), run.job, options.force))
    ++place->attempt;
  if (place) options.output = (shared_folder / place->FolderName()).string();

  RunKey key =
      OwnRankPlace() ? JoinKeyOfRanks(OwnJob() + OwnSlurmJob()) : RunKey{NewHashKey(), nullptr};
  options.hash_key = key.key;
  if (options.live) {
    const absl::Status can_show =
        run.obstacle.empty() ? LiveRun::Check() : absl::FailedPreconditionError(run.obstacle);
    options.live = can_show.ok();
    options.warn &= !options.live;  // The view has the findings.
    if (!options.live) LogWarning(absl::StrCat("going on without --live: ", can_show.message()));
  }
  const std::unique_ptr<Launcher> launcher = Launcher::Create();
  // Where the shim cannot load, nothing would take its variables out again.
  absl::Status status =
      launcher->Prepare({program, command, run.obstacle.empty() ? *preload : "", options});
  if (!status.ok()) return Fail(status);

  options.output = OutputFolder(options, program, launcher->pid()).string();
  FolderClaim claim;
  status = place ? claim.TakeShare(shared_folder, *place, options.force, EncodeRunRecord(run))
                 : claim.Take(options.output, options.force, EncodeRunRecord(run));
  if (!status.ok()) return Fail(status);
  const fs::path own_folder = options.output;
  std::optional<PathLock> in_progress(std::in_place, own_folder / kRunRecordName);
  recording::ShowAllKeys(options.no_mask);
  TreeMonitor tree(options.output, launcher->pid(), options.snapshot_budget);
  const auto keeper = FolderKeeper::Start((here / own_folder).string(), *library);
  std::unique_ptr<LiveRun> live;
  if (options.live) {
    auto made = LiveRun::Create(here / own_folder);
    if (!made.ok()) LogWarning(absl::StrCat("going on without --live: ", made.status().message()));
    live = std::move(made).value_or(nullptr);
  }
  status = launcher->Start((here / own_folder).string(), run.obstacle);
  if (!status.ok()) {
    LogError(std::string(status.message()));
    return kExitCannotRun;
  }
  DeviceMonitor devices(options, launcher->pid());
  claim.Commit();

  CycleWarner warner(options.output, run);
  MachineTime next_warning;
  run.exit = launcher->Wait([&] {
    if (live) live->Poll();
    if (options.warn && MonotonicNow() >= next_warning) {
      const std::chrono::nanoseconds wait = warner.Poll();
      next_warning = MonotonicNow() + wait.count();
    }
    return tree.Poll();
  });
  if (live) live->CloseView();
  tree.Finish(run.exit, options.fail_over || options.fail_peak || options.fail_gpu_peak);
  live.reset();
  key.share.reset();
  if (options.warn) warner.Poll();
  devices.Finish();
  if (place) options.output = shared_folder.string();
  const int verdict = ReportOn(run, own_folder, in_progress, options);
  if (run.exit.signal) DieBySignal(*run.exit.signal);
  const auto code = static_cast<int>(run.exit.code.value_or(0));
  return code != 0 ? code : verdict;
}

}  // namespace

int RunVerb(const std::vector<std::string>& words) {
  const auto table = recording::OptionTable();
  const Syntax syntax = {
      .verb = "run",
      .operands = "-- PROGRAM [ARG...]",
      .purpose =
          "Watches a program and its descendants, then prints a summary and writes the reports.",
      .options = {table.begin(), table.end()},
      .operands_end_options = true};
  const absl::StatusOr<Arguments> arguments = ParseArguments(syntax, words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  if (arguments->operands.empty()) {
    LogError("no program was given; write: whoholds run [OPTIONS] -- PROGRAM [ARG...]");
    return kExitFailure;
  }

  RunRecord run;
  run.command = CommandToShow(arguments->operands, arguments->options, "");
  run.scripts = analysis::CopyScripts(arguments->operands);
  run.min_finding = arguments->options.min_finding;
  run.no_source = arguments->options.no_source;
  run.minor = arguments->options.minor;
  run.my_code = arguments->options.my_code;
  // A mistake in the rules should show now, not after hours of training.
  if (const std::string& path = arguments->options.suppressions; !path.empty()) {
    const absl::StatusOr<std::string> rules = ReadSuppressions(path);
    if (!rules.ok()) return Fail(rules.status());
    run.suppressions = *rules;
  }

  const absl::StatusOr<std::string> program = FindProgram(arguments->operands.front());
  if (!program.ok()) {
    LogError(std::string(program.status().message()));
    return absl::IsNotFound(program.status()) ? kExitNotFound : kExitCannotRun;
  }
  run.obstacle = FindObstacle(*program);
  return Watch(*program, arguments->operands, std::move(run), arguments->options);
}

}  // namespace whoholds::cli
