#include "cli/attach/linux/attachment.h"

#include <sys/fsuid.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "cli/attach/linux/remote_call.h"
#include "cli/launch/shim_library.h"
#include "cli/messages.h"
#include "cli/output/conclusion.h"
#include "cli/output/output_folder.h"
#include "platform/confinement.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;
using recording::Order;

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

}  // namespace

absl::StatusOr<RunRecord> RunRecordOf(const Target& target, const recording::Options& options) {
  RunRecord run;
  run.command = CommandToShow(target.Command(), options, target.ProcPath("cwd"));
  run.min_finding = options.min_finding;
  run.no_source = options.no_source;
  run.minor = options.minor;
  run.my_code = options.my_code;
  run.attached = true;
  if (!options.suppressions.empty()) {
    const absl::StatusOr<std::string> rules = ReadSuppressions(options.suppressions);
    if (!rules.ok()) return rules.status();
    run.suppressions = *rules;
  }
  return run;
}

void UseFilesAsOwnerOf(const Target& target) {
  if (!target.Mappings().ok()) return;  // AttachTo says why.
  const auto last_of = [&](const char* field) {
    const std::string ids = target.Status(field);
    return std::strtoul(ids.substr(ids.rfind('\t') + 1).c_str(), nullptr, 10);
  };
  if (geteuid() != 0) return;
  setfsgid(last_of("Gid"));
  setfsuid(last_of("Uid"));
}

sigset_t HoldInterruptions() {
  sigset_t interruptions;
  sigemptyset(&interruptions);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP}) sigaddset(&interruptions, signal);
  sigprocmask(SIG_BLOCK, &interruptions, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return interruptions;
}

absl::Status AttachTo(const Target& target, const RunRecord& run,
                      const recording::Options& options) {
  const absl::StatusOr<fs::path> library = FindShim();
  if (!library.ok()) return library.status();
  absl::Status status = target.Mappings().status();
  if (status.ok() && !target.HasShim()) status = CheckSharedPath(target, *library);
  FolderClaim claim;
  if (status.ok()) status = claim.Take(options.output, options.force, EncodeRunRecord(run));
  if (status.ok()) status = CheckSharedPath(target, options.output);
  if (!status.ok()) return status;

  HoldInterruptions();
  status = Begin(target, options, *library);
  if (status.ok() || absl::IsAborted(status)) claim.Commit();
  if (!absl::IsAborted(status)) return status;
  return absl::AbortedError(absl::StrCat(
      status.message(), "; to end that watch, run: whoholds attach --stop ", target.pid()));
}

bool DetachFrom(const Target& target) {
  // After an exec, the shim is gone.
  if (!target.HasShim()) return true;
  const absl::Status status = AskShim(target, {.order = Order::kDetach}).status();
  if (status.ok() || absl::IsNotFound(status)) return true;
  LogError(absl::StrCat("cannot detach: ", status.message(),
                        "; to try again, run: whoholds attach --stop ", target.pid()));
  return false;
}

}  // namespace whoholds::cli
