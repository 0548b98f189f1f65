// run --live: `whoholds top` has the terminal, and what the program writes to it waits in a file.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

namespace whoholds::cli {

class LiveRun {
 public:
  // Call it before the launcher gives up its descriptors. The error says why there can be none.
  static absl::Status Check();
  // In the program's process, just before it starts.
  static void LeaveTerminal(std::string_view folder);
  // Between the launcher's Prepare and its Start.
  static absl::StatusOr<std::unique_ptr<LiveRun>> Create(const std::filesystem::path& folder);

  LiveRun() = default;
  LiveRun(const LiveRun&) = delete;
  LiveRun& operator=(const LiveRun&) = delete;
  // Closes the view, and shows the rest of the program's output.
  virtual ~LiveRun() = default;

  // Opens the view once there is a recording. After the user has closed it, shows the output so
  // far.
  virtual void Poll() = 0;
  virtual void CloseView() = 0;
};

}  // namespace whoholds::cli
