// Starts the program with the signals and descriptors that it would have had without us, stands in
// for it while it runs, and ends as it ended.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "analysis/model.h"
#include "cli/processes.h"
#include "recording/options/options.h"

namespace whoholds::cli {

struct Launch {
  std::string path;
  std::vector<std::string> command;
  std::string library;  // From LoadablePath; empty if the program is to run unwatched.
  recording::Options options;
};

// Call Prepare, Start and Wait in this order, and only once in a process.
class Launcher {
 public:
  static std::unique_ptr<Launcher> Create();

  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  // Creates the program's process, which waits for Start. Of the descriptors that the launcher
  // inherited it then keeps only standard error, so that a pipe ends when the program closes it.
  virtual absl::Status Prepare(const Launch& launch) = 0;
  virtual Pid pid() const = 0;

  // Lets the program run, or returns why it cannot. The library records into `folder`, which may be
  // named after the program's id. Sets `obstacle` if the program runs without the library.
  virtual absl::Status Start(const std::string& folder, std::string& obstacle) = 0;

  // Passes signals on until the program ends. Its descendants are not waited for.
  // Meanwhile it calls `chore`, which returns the time until its next turn.
  virtual analysis::Exit Wait(const std::function<std::chrono::nanoseconds()>& chore) = 0;
};

// Leaves no core file, which would replace the program's.
[[noreturn]] void DieBySignal(int signal);

}  // namespace whoholds::cli
