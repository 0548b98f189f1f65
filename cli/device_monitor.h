// Polls NVML while the program runs, for what the driver says that each GPU holds.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "analysis/model.h"
#include "recording/options.h"

namespace whoholds::cli {

class DeviceMonitor {
 public:
  // Call it before the program starts, for the base reading. It does nothing without NVML.
  DeviceMonitor(const recording::Options& options, pid_t program);
  DeviceMonitor(const DeviceMonitor&) = delete;
  DeviceMonitor& operator=(const DeviceMonitor&) = delete;
  ~DeviceMonitor() { Finish(); }

  // Stops polling. The readings are then in the output folder.
  void Finish();

 private:
  void Poll(void* library, const std::filesystem::path& folder, pid_t program);

  std::mutex mutex_;
  std::condition_variable wake_;
  bool finished_ = false;
  std::thread thread_;
};

// Adds the readings that a folder holds to the devices of a report on it.
void AddPolledDevices(const std::filesystem::path& folder, analysis::Report& report);

}  // namespace whoholds::cli
