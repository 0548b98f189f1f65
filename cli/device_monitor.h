// Polls NVML while the program runs, for what the driver says that each GPU holds.
#pragma once

#include <sys/types.h>

#include <memory>

#include "recording/options.h"

namespace whoholds::cli {

class DeviceMonitor {
 public:
  // Takes the base reading, so it comes before the program starts. Does nothing without NVML.
  DeviceMonitor(const recording::Options& options, pid_t program);
  DeviceMonitor(const DeviceMonitor&) = delete;
  DeviceMonitor& operator=(const DeviceMonitor&) = delete;
  ~DeviceMonitor();

  // Stops polling, and leaves the readings in the output folder.
  void Finish();

 private:
  class Poller;
  std::unique_ptr<Poller> poller_;
};

}  // namespace whoholds::cli
