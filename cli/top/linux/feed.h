// Reads the recordings of a run that may be in progress, again and again.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/attach/linux/target.h"
#include "report/text/live_screen.h"

namespace whoholds::cli {

class Feed {
 public:
  explicit Feed(std::filesystem::path folder) : folder_(std::move(folder)) {}

  absl::StatusOr<report::LiveView> Look();
  // Asks the processes for new accounts, as often as those are cheap for them.
  void Prompt();
  // Of each running process. Returns a line for the reader.
  std::string TakeSnapshots();

 private:
  struct Running {
    Target process;
    std::filesystem::path recording;
  };
  struct Sizes {
    absl::Time time;
    std::map<std::string, uint64_t> by_row;
  };

  uint64_t MeasureRam(const report::LiveView& view);
  void AddRates(std::vector<report::LiveView::Row>& rows);

  std::filesystem::path folder_;
  std::vector<Running> running_;
  std::map<std::filesystem::path, absl::Time> prompted_until_;
  std::deque<Sizes> earlier_;
  // The run's own timeline is saved too seldom to go on with, so that is only its start.
  std::vector<std::pair<double, uint64_t>> course_;
  // What the sum of RSS counts more than once, and of which processes.
  uint64_t overlap_ = 0;
  std::vector<int64_t> overlap_of_;
  absl::Time overlap_until_;
};

}  // namespace whoholds::cli
