#include "cli/launch/live_run.h"

namespace whoholds::cli {

absl::Status LiveRun::Check() { return absl::UnimplementedError("it is not available on Windows"); }

void LiveRun::LeaveTerminal(std::string_view /*folder*/) {}

absl::StatusOr<std::unique_ptr<LiveRun>> LiveRun::Create(const std::filesystem::path& /*folder*/) {
  return Check();
}

}  // namespace whoholds::cli
