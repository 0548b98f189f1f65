#include "cli/verbs/running_verbs.h"

#include "cli/messages.h"

namespace whoholds::cli {

int AttachVerb(const std::vector<std::string>& /*words*/) {
  return Fail(
      absl::UnimplementedError("attach is not available on Windows; start the program with: "
                               "whoholds run -- PROGRAM [ARG...]"));
}

int SnapshotVerb(const std::vector<std::string>& /*words*/) {
  return Fail(absl::UnimplementedError(
      "snapshot is not available on Windows; for a run in progress, write: whoholds report DIR"));
}

int TopVerb(const std::vector<std::string>& /*words*/) {
  return Fail(absl::UnimplementedError(
      "top is not available on Windows; for a run in progress, write: whoholds report DIR"));
}

}  // namespace whoholds::cli
