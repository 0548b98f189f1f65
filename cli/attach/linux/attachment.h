// Begins and ends the watch of a process that was started without whoholds.
#pragma once

#include <csignal>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cli/attach/linux/target.h"
#include "cli/output/run_record.h"
#include "recording/options/options.h"

namespace whoholds::cli {

absl::StatusOr<RunRecord> RunRecordOf(const Target& target, const recording::Options& options);

// Under sudo, the folder must be one that the process can write in, and its owner can read.
void UseFilesAsOwnerOf(const Target& target);

// Blocks SIGINT, SIGQUIT, SIGTERM and SIGHUP, so that they end a watch in good order, and returns
// them.
sigset_t HoldInterruptions();

// The process then records into `options.output`. It calls HoldInterruptions before it begins.
absl::Status AttachTo(const Target& target, const RunRecord& run,
                      const recording::Options& options);

// False, after logging what to do, if the process is left attached.
bool DetachFrom(const Target& target);

}  // namespace whoholds::cli
