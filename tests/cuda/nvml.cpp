// A fake of NVML, which reads what each process's fake driver has written.

#include <nvml.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

namespace {

constexpr size_t kContextBytes = size_t{300} << 20;
constexpr size_t kOtherUsers = size_t{100} << 20;

// Under FAKE_MIG, each of the driver's devices is a part of a GPU that only root may read.
constexpr size_t kPart = 16;

size_t IndexOf(nvmlDevice_t device) { return (reinterpret_cast<size_t>(device) % kPart) - 1; }
bool IsPart(nvmlDevice_t device) { return reinterpret_cast<size_t>(device) > kPart; }
bool IsSplit(nvmlDevice_t device) { return std::getenv("FAKE_MIG") && !IsPart(device); }

std::vector<nvmlProcessInfo_t> ProcessesOn(nvmlDevice_t device) {
  std::vector<nvmlProcessInfo_t> processes;
  for (const auto& file : std::filesystem::directory_iterator(std::getenv("FAKE_STATE"))) {
    size_t used[2] = {};
    std::ifstream(file.path()) >> used[0] >> used[1];
    const int pid = std::atoi(file.path().filename().c_str());
    if (file.path().string().ends_with('~') || used[IndexOf(device)] == 0 || kill(pid, 0) != 0)
      continue;
    processes.push_back({static_cast<unsigned>(pid), used[IndexOf(device)] + kContextBytes});
  }
  return processes;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() { return NVML_SUCCESS; }

nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  return *count = std::getenv("FAKE_STATE") ? 2 : 0, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  // In the other order than the driver's.
  return *device = reinterpret_cast<nvmlDevice_t>(size_t{2} - index), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return *count = IsSplit(device) ? 7 : 0, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* part) {
  if (index != 3) return NVML_ERROR_NOT_FOUND;
  return *part = reinterpret_cast<nvmlDevice_t>(kPart + IndexOf(device) + 1), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* text, unsigned size) {
  std::string uuid = "GPU-a.a.a.a.-a.a.-a.a.-a.a.-a.a.a.a.a.a.";
  for (char& c : uuid) c = c == '.' ? static_cast<char>('0' + IndexOf(device)) : c;
  if (IsPart(device)) uuid.replace(0, 3, "MIG");
  return std::snprintf(text, size, "%s", uuid.c_str()), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  if (IsSplit(device)) return NVML_ERROR_NO_PERMISSION;
  *memory = {.total = size_t{4} << 30, .used = kOtherUsers};
  for (const nvmlProcessInfo_t& process : ProcessesOn(device))
    memory->used += process.usedGpuMemory;
  return memory->free = memory->total - memory->used, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  return *rates = {.gpu = ProcessesOn(device).empty() ? 0U : 80U}, NVML_SUCCESS;
}

extern "C" nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device,
                                                                unsigned* count,
                                                                nvmlProcessInfo_t* out) {
  *count = 0;
  for (nvmlProcessInfo_t process : ProcessesOn(device)) {
    if (std::getenv("FAKE_IN_CONTAINER")) process.usedGpuMemory = NVML_VALUE_NOT_AVAILABLE;
    out[(*count)++] = process;
  }
  return NVML_SUCCESS;
}

// Torch insists on finding these, and does without their answers.
#define ACCEPT(name)                           \
  extern "C" int name##_fake() __asm__(#name); \
  int name##_fake() { return NVML_SUCCESS; }
ACCEPT(nvmlDeviceGetHandleByPciBusId_v2)
ACCEPT(nvmlDeviceGetNvLinkRemoteDeviceType)
ACCEPT(nvmlDeviceGetNvLinkRemotePciInfo_v2)
ACCEPT(nvmlSystemGetCudaDriverVersion_v2)
ACCEPT(nvmlDeviceGetGpuFabricInfoV)

extern "C" int ListNoProcesses(void*,
                               unsigned* count) __asm__("nvmlDeviceGetComputeRunningProcesses");
int ListNoProcesses(void*, unsigned* count) { return *count = 0, NVML_SUCCESS; }
