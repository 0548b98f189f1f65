#include "cli/monitor/nvml.h"

#include <array>
#include <span>

#include "cli/system.h"

namespace whoholds::cli {
namespace {

struct Memory {
  uint64_t total, free, used;
};

struct Utilisation {
  uint32_t gpu, memory;
};

struct ProcessInfo {
  uint32_t pid;
  uint64_t used;  // All ones where it is not available.
  uint32_t gpu_instance, compute_instance;
};

}  // namespace

template <typename... Arguments>
bool Nvml::Call(const char* symbol, Arguments... arguments) const {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(FindFunction(library_, symbol));
  return function != nullptr && function(arguments...) == 0;
}

Nvml::Nvml(void* library) : library_(library), started_(Call("nvmlInit_v2")) {}

Nvml::~Nvml() {
  if (started_) Call("nvmlShutdown");
}

void Nvml::AddReading(void* device, std::vector<Reading>& readings) const {
  std::array<char, 97> uuid{};
  Memory memory{};
  if (!Call("nvmlDeviceGetUUID", device, uuid.data(), uint32_t{uuid.size() - 1}) ||
      !Call("nvmlDeviceGetMemoryInfo", device, &memory)) {
    return;
  }
  Reading reading{uuid.data(), memory.total, memory.used, std::nullopt, {}};
  if (Utilisation busy{}; Call("nvmlDeviceGetUtilizationRates", device, &busy))
    reading.utilisation = busy.gpu / 100.0;
  std::array<ProcessInfo, 256> processes{};
  uint32_t listed = processes.size();
  if (!Call("nvmlDeviceGetComputeRunningProcesses_v2", device, &listed, processes.data()))
    listed = 0;
  for (const ProcessInfo& process :
       std::span(processes).first(std::min<size_t>(listed, processes.size()))) {
    if (process.used != 0 && process.used != UINT64_MAX)
      reading.processes[static_cast<Pid>(process.pid)] += process.used;
  }
  readings.push_back(std::move(reading));
}

std::vector<Nvml::Reading> Nvml::Read() const {
  std::vector<Reading> readings;
  uint32_t count = 0;
  if (!started_ || !Call("nvmlDeviceGetCount_v2", &count)) return readings;
  for (uint32_t index = 0; index < count; ++index) {
    void* device = nullptr;
    if (!Call("nvmlDeviceGetHandleByIndex_v2", index, &device)) continue;
    AddReading(device, readings);
    // MIG splits a GPU into parts, which a program sees as devices. Some places are empty.
    uint32_t places = 0;
    Call("nvmlDeviceGetMaxMigDeviceCount", device, &places);
    for (uint32_t place = 0; place < places; ++place) {
      if (void* part = nullptr; Call("nvmlDeviceGetMigDeviceHandleByIndex", device, place, &part))
        AddReading(part, readings);
    }
  }
  return readings;
}

}  // namespace whoholds::cli
