// The few calls of NVIDIA's management library that the launcher makes, found at run time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/processes.h"

namespace whoholds::cli {

class Nvml {
 public:
  struct Reading {
    std::string uuid;
    uint64_t capacity = 0;
    uint64_t used = 0;
    std::optional<double> utilisation;  // From 0 to 1.
    std::map<Pid, uint64_t> processes;  // Those whose memory the driver tells.
  };

  // Starting may take a second.
  explicit Nvml(void* library);
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // Of each device that answers.
  std::vector<Reading> Read() const;

 private:
  template <typename... Arguments>
  bool Call(const char* symbol, Arguments... arguments) const;
  void AddReading(void* device, std::vector<Reading>& readings) const;

  void* library_;
  bool started_;
};

}  // namespace whoholds::cli
