#include "tracker/callers.h"

#include <algorithm>
#include <array>

#include "platform/modules.h"
#include "recording/installed_paths.h"

namespace whoholds::tracker {
namespace {

using recording::Owner;

constexpr std::array kDriverLibraries = {"libcuda.", "libcudart", "libcupti", "libnvidia-"};
constexpr std::array kThreadStarters = {"libc.", "libstdc++"};
constexpr std::array kWorkspaceLibraries = {"libtorch",  "libcublas",   "libcudnn",    "libnccl",
                                            "libcufft",  "libcusolver", "libcusparse", "libcurand",
                                            "libcufile", "libnvshmem",  "libnvinfer"};

std::string_view PathAt(uint64_t pc) {
  const auto module = platform::ModuleAt(pc - 1);
  return module ? module->name : "";
}

std::string_view NameAt(uint64_t pc) {
  const std::string_view path = PathAt(pc);
  return path.substr(path.rfind('/') + 1);
}

bool IsIn(uint64_t pc, std::span<const char* const> libraries) {
  const std::string_view name = NameAt(pc);
  return std::ranges::any_of(libraries, [&](const char* each) { return name.starts_with(each); });
}

}  // namespace

Owner OwnerOfCalls(std::span<const uint64_t> stack) {
  if (std::ranges::any_of(stack,
                          [](uint64_t pc) { return NameAt(pc).starts_with("libc10_cuda"); })) {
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
  return !stack.empty() && IsIn(stack.front(), kDriverLibraries);
}

bool IsTorchsThread(std::span<const uint64_t> stack) {
  const auto first = std::find_if(stack.rbegin(), stack.rend(),
                                  [](uint64_t pc) { return !IsIn(pc, kThreadStarters); });
  return first != stack.rend() && NameAt(*first).starts_with("libtorch");
}

}  // namespace whoholds::tracker
