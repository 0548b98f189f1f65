#include "tracker/blocks/callers.h"

#include <algorithm>

#include "platform/modules.h"
#include "recording/installed_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::tracker {
namespace {

using recording::Owner;

std::string_view PathAt(uint64_t pc) {
  const auto module = platform::ModuleAt(pc - 1);
  return module ? module->name : "";
}

bool IsIn(uint64_t pc, unsigned traits) { return known::LibraryIs(PathAt(pc), traits); }

// The innermost call from outside the driver, or zero.
uint64_t DriversCaller(std::span<const uint64_t> stack) {
  const auto caller =
      std::ranges::find_if(stack, [](uint64_t pc) { return !IsIn(pc, known::kDriver); });
  return caller != stack.end() ? *caller : 0;
}

}  // namespace

Owner OwnerOfCalls(std::span<const uint64_t> stack) {
  if (std::ranges::any_of(stack, [](uint64_t pc) { return IsIn(pc, known::kTorchPool); })) {
    return Owner::kTorchPool;
  }
  const uint64_t caller = DriversCaller(stack);
  const bool is_library = IsIn(caller, known::kKeepsWorkspaces | known::kTorch) ||
                          recording::IsInInstalledPackage(PathAt(caller));
  return is_library ? Owner::kLibrary : Owner::kProgram;
}

bool IsCachesOwnCall(std::span<const uint64_t> stack) {
  return IsIn(DriversCaller(stack), known::kTorchPool);
}

bool IsDriversOwn(std::span<const uint64_t> stack) {
  const auto caller =
      std::ranges::find_if(stack, [](uint64_t pc) { return !IsIn(pc, known::kWindowsApi); });
  return caller != stack.end() && IsIn(*caller, known::kDriver);
}

bool IsTorchsThread(std::span<const uint64_t> stack) {
  const auto first = std::find_if(stack.rbegin(), stack.rend(),
                                  [](uint64_t pc) { return !IsIn(pc, known::kRuntime); });
  return first != stack.rend() && IsIn(*first, known::kTorch);
}

}  // namespace whoholds::tracker
