// Reads the recordings of a run that may be in progress, again and again.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "analysis/run/run.h"
#include "cli/attach/linux/target.h"
#include "cli/top/linux/ram_meter.h"
#include "report/text/live_screen.h"

namespace whoholds::cli {

class Feed {
 public:
  explicit Feed(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Analyses the recordings anew.
  absl::StatusOr<report::LiveView> Look();
  // The last look, with the time and the RAM of this moment. It costs next to nothing.
  report::LiveView Glance();
  // Looks are spaced by what they cost, and more closely once processes have come or gone.
  bool IsLookDueWithin(absl::Duration time) const;
  // Asks the processes for new accounts, as often as those are cheap for them.
  void Prompt();
  // Of each running process. Returns a line for the reader.
  std::string TakeSnapshots();

 private:
  struct Running {
    Target process;
    std::filesystem::path recording;
    std::string label;
  };
  struct Sizes {
    absl::Time time;
    std::map<std::string, uint64_t> by_row;
  };

  using Accounts =
      std::map<std::string, std::vector<analysis::AccountRow>>;  // By GPU; "" is the RAM.

  void Analyse(analysis::Run& recorded, analysis::Report report);
  Accounts FindRunning(analysis::Run& recorded, const analysis::Report& report);
  size_t CountUnseenChildren() const;
  void AddRates(std::vector<report::LiveView::Row>& rows);

  std::filesystem::path folder_;
  std::vector<Running> running_;
  std::map<std::filesystem::path, absl::Time> prompted_until_;
  std::deque<Sizes> earlier_;
  absl::Time first_look_ = absl::InfiniteFuture();
  std::shared_ptr<analysis::Symbolizer> symbolizer_ = std::make_shared<analysis::Symbolizer>();
  std::optional<RamMeter> ram_;

  // Of the last look.
  report::LiveView view_;
  recording::MachineTime started_;
  size_t files_ = 0;
  absl::Time looked_at_;
  uint64_t cost_ = 0;
  uint64_t cost_before_ = 0;
};

}  // namespace whoholds::cli
