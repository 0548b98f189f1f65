#include "tracker/blocks/callers.h"

#include <algorithm>
#include <array>

#include "platform/modules.h"
#include "recording/installed_paths.h"

namespace whoholds::tracker {
namespace {

using recording::Owner;

// Without the "lib" that they have on Linux.
constexpr std::array kDriverLibraries = {"cuda.", "cudart", "cupti", "nvidia-", "nvcuda"};
constexpr std::array kThreadStarters = {"c.",        "stdc++",    "ntdll.",
                                        "kernel32.", "KERNEL32.", "ucrtbase."};
constexpr std::array kWorkspaceLibraries = {"torch",  "cublas",   "cudnn",    "nccl",
                                            "cufft",  "cusolver", "cusparse", "curand",
                                            "cufile", "nvshmem",  "nvinfer"};
// On Windows a hook's caller is one of these, and not whoever called that.
constexpr std::array kSystemLibraries = {"kernelbase.", "KERNELBASE.", "kernel32.", "KERNEL32.",
                                         "ucrtbase."};

std::string_view PathAt(uint64_t pc) {
  const auto module = platform::ModuleAt(pc - 1);
  return module ? module->name : "";
}

std::string_view NameAt(uint64_t pc) {
  const std::string_view path = PathAt(pc);
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.ends_with(".dll") || name.ends_with(".DLL")) return name;
  return name.starts_with("lib") ? name.substr(3) : "";
}

bool IsIn(uint64_t pc, std::span<const char* const> libraries) {
  const std::string_view name = NameAt(pc);
  return std::ranges::any_of(libraries, [&](const char* each) { return name.starts_with(each); });
}

}  // namespace

Owner OwnerOfCalls(std::span<const uint64_t> stack) {
  if (std::ranges::any_of(stack, [](uint64_t pc) { return NameAt(pc).starts_with("c10_cuda"); })) {
    return Owner::kTorchPool;
  }
  const auto caller =
      std::ranges::find_if(stack, [](uint64_t pc) { return !IsIn(pc, kDriverLibraries); });
  const bool is_library =
      caller != stack.end() &&
      (IsIn(*caller, kWorkspaceLibraries) || recording::IsInInstalledPackage(PathAt(*caller)));
  return is_library ? Owner::kLibrary : Owner::kProgram;
}

bool IsDriversOwn(std::span<const uint64_t> stack) {
  const auto caller =
      std::ranges::find_if(stack, [](uint64_t pc) { return !IsIn(pc, kSystemLibraries); });
  return caller != stack.end() && IsIn(*caller, kDriverLibraries);
}

bool IsTorchsThread(std::span<const uint64_t> stack) {
  const auto first = std::find_if(stack.rbegin(), stack.rend(),
                                  [](uint64_t pc) { return !IsIn(pc, kThreadStarters); });
  return first != stack.rend() && NameAt(*first).starts_with("torch");
}

}  // namespace whoholds::tracker
