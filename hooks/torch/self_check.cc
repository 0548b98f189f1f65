#include "hooks/torch/self_check.h"

#include <string>

namespace whoholds::hooks::torch {
namespace {

bool has_problem = false;
NodePointer node_pointer = NodePointer::kUnknown;

}  // namespace

NodePointer NodePointerKind() { return node_pointer; }

void NoticeModule(tracker::Tracker& tracker, const platform::Module& module) {
  std::string_view name = module.name;
  name = name.substr(name.rfind('/') + 1);
  const auto check = [&](std::string_view library, const char* symbol, std::string_view function) {
    const bool is_library = name.starts_with(library) && name.size() > library.size() &&
                            (name[library.size()] == '.' || name[library.size()] == '-');
    if (!is_library && platform::FindExport(module, symbol) == nullptr) return;
    if (!platform::ImportsThroughLoader(module, symbol)) {
      ReportProblem(tracker, std::string(name) + " does not call " + std::string(function) +
                                 " through the loader");
    } else if (!has_problem) {
      tracker.Note("torch", true, "tensor storages, and copy_");
    }
  };
  check("libc10", kAllocateSymbol, "c10::alloc_cpu");
  check("libtorch_cpu", kCopySymbol, "at::native::copy_");
  if (platform::ImportsThroughLoader(module, kUnpackSymbol)) node_pointer = NodePointer::kShared;
  if (platform::ImportsThroughLoader(module, kIntrusiveUnpackSymbol))
    node_pointer = NodePointer::kIntrusive;
}

void ReportProblem(tracker::Tracker& tracker, std::string_view problem) {
  has_problem = true;
  tracker.Note("torch", false,
               "this torch cannot be followed: " + std::string(problem) +
                   "; its tensors were seen only as plain blocks, and its copies only by content");
}

}  // namespace whoholds::hooks::torch
