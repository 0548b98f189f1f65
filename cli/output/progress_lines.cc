#include "cli/output/progress_lines.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "absl/strings/str_format.h"
#include "analysis/progress.h"

namespace whoholds::cli {

using analysis::progress;
using Stage = analysis::Progress::Stage;

ProgressLines::ProgressLines(bool quiet) {
  if (quiet) return;
  progress.stage = Stage::kReading;
  try {
    thread_ = std::thread([this] { Print(); });
  } catch (const std::system_error&) {
    done_ = true;  // Under a tight limit the report matters more.
  }
}

ProgressLines::~ProgressLines() {
  {
    const std::scoped_lock lock(mutex_);
    done_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

// Whole lines, ever more rarely, since a job's standard error is usually a log.
void ProgressLines::Print() {
  std::unique_lock lock(mutex_);
  for (int seconds = 0, wait = 4;; wait = std::min(seconds, 30)) {
    if (wake_.wait_for(lock, std::chrono::seconds(wait), [&] { return done_; })) return;
    seconds += wait;
    if (progress.stage == Stage::kReading) {
      absl::FPrintF(stderr, "whoholds: reading the recordings (%d s)\n", seconds);
    } else if (progress.stage == Stage::kAnalysing) {
      absl::FPrintF(stderr, "whoholds: analysing: %d of %d snapshots, %d stacks (%d s)\n",
                    progress.snapshots_done.load(), progress.snapshots.load(),
                    progress.stacks_done.load(), seconds);
    }
  }
}

}  // namespace whoholds::cli
