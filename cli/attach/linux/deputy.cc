#include "cli/attach/linux/deputy.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/cleanup/cleanup.h"

namespace whoholds::cli {

std::optional<absl::StatusOr<uint64_t>> RunInDeputy(
    absl::FunctionRef<absl::StatusOr<uint64_t>()> work) {
  struct Outcome {
    bool is_known;
    absl::StatusCode code;
    uint64_t value;
    std::array<char, 8192> message;
  };
  void* const page =
      mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return std::nullopt;
  const absl::Cleanup unmap = [&] { munmap(page, sizeof(Outcome)); };
  Outcome& outcome = *static_cast<Outcome*>(page);
  const pid_t child = fork();
  if (child < 0) return std::nullopt;
  if (child == 0) {
    setpgid(0, 0);
    const absl::StatusOr<uint64_t> result = work();
    outcome.code = result.status().code();
    outcome.value = result.value_or(0);
    result.status().message().copy(outcome.message.data(), outcome.message.size() - 1);
    outcome.is_known = true;
    _exit(0);
  }
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (!outcome.is_known) return absl::AbortedError("the process that made the call was killed");
  if (outcome.code == absl::StatusCode::kOk) return outcome.value;
  return absl::Status(outcome.code, outcome.message.data());
}

}  // namespace whoholds::cli
