// Tells the working memory of the library, such as a snapshot's, from that of the program that it
// is loaded into. The library says in its recording's header when it has any.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "cli/processes.h"
#include "recording/format/time.h"

namespace whoholds::cli {

class ScratchWatch {
 public:
  ScratchWatch(std::filesystem::path folder, std::string host)
      : folder_(std::move(folder)), host_(std::move(host)) {}

  struct Use {
    bool spoils_reading = false;
    uint64_t high_water = 0;  // A mark of the kernel's that is no higher is not the program's.
  };
  // Call it after a reading of the process's memory that began at `began`.
  Use Since(Pid pid, recording::MachineTime began) const;

 private:
  std::filesystem::path folder_;
  std::string host_;
};

}  // namespace whoholds::cli
