// Has a running process load the shim, if it has not, and hands the shim a request.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "cli/attach/linux/target.h"
#include "recording/remote.h"

namespace whoholds::cli {

// Waits for the shim's answer, which is 0 or an errno. `library` may be empty if the process has
// the shim. PermissionDenied if the system forbids tracing, NotFound if the process has ended, and
// Aborted if the request was handed over but is not yet served.
absl::StatusOr<int> AskShim(const Target& target, const recording::Request& request,
                            const std::filesystem::path& library = {});

}  // namespace whoholds::cli
