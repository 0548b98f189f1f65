// Polls NVML while the program runs, for what the driver says that each GPU holds.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "analysis/model.h"
#include "cli/processes.h"
#include "recording/options/options.h"

namespace whoholds::cli {

class DeviceMonitor {
 public:
  // Call it as the program starts, for the base reading. It does nothing without NVML.
  DeviceMonitor(const recording::Options& options, Pid program);
  DeviceMonitor(const DeviceMonitor&) = delete;
  DeviceMonitor& operator=(const DeviceMonitor&) = delete;
  ~DeviceMonitor() { Finish(); }

  // Stops polling. The readings are then in the output folder.
  void Finish();

 private:
  void Poll(void* library, const std::filesystem::path& folder, Pid program);

  std::mutex mutex_;
  std::condition_variable wake_;
  bool finished_ = false;
  std::thread thread_;
};

// Adds the readings that a folder holds to the devices of a report on it.
void AddPolledDevices(const std::filesystem::path& folder, analysis::Report& report);

}  // namespace whoholds::cli
