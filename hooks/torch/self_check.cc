#include "hooks/torch/self_check.h"

#include <charconv>
#include <string>
#include <utility>

#include "platform/files.h"

namespace whoholds::hooks::torch {
namespace {

bool has_problem = false;
NodePointer node_pointer = NodePointer::kUnknown;

constexpr std::pair kNewestTorch(2, 16);

// No function of torch's gives it. Python's package has it in version.py, and LibTorch in a file of
// its own, both beside the folder of the libraries.
std::string VersionIn(const std::string& folder) {
  constexpr std::string_view kName = "\n__version__ = '";
  std::string text = platform::ReadStartOf(folder + "/version.py");
  const size_t name = text.find(kName);
  text = name != std::string::npos ? text.substr(name + kName.size())
                                   : platform::ReadStartOf(folder + "/build-version");
  text.resize(std::min(text.size(), text.find_first_not_of("0123456789.")));
  return text.substr(0, text.find_last_not_of('.') + 1);
}

}  // namespace

NodePointer NodePointerKind() { return node_pointer; }

void SetNodePointerKind(NodePointer kind) { node_pointer = kind; }

void NoticeVersion(tracker::Tracker& tracker, const platform::Module& module) {
  // conda keeps only the library for Python in the package's folder.
  const std::string_view path = module.name;
  const size_t end = std::min(
      {path.rfind("/lib/libc10."), path.rfind("/lib/c10."), path.rfind("/lib/libtorch_python.")});
  if (end == std::string_view::npos) return;
  const std::string text = VersionIn(std::string(path.substr(0, end)));
  std::pair version(0, 0);
  const char* const last = text.data() + text.size();
  const char* dot = std::from_chars(text.data(), last, version.first).ptr;
  if (dot != last) std::from_chars(dot + 1, last, version.second);
  if (version <= kNewestTorch) return;
  tracker.Note(recording::kNewerTorch, false,
               "torch " + text + " is newer than this whoholds, which knows up to " +
                   std::to_string(kNewestTorch.first) + "." + std::to_string(kNewestTorch.second) +
                   ". Its tensors may be missed or misnamed, so look for a newer whoholds");
}

void ReportSuccess(tracker::Tracker& tracker) {
  if (!has_problem) tracker.Note("torch", true, "tensor storages, and copy_");
}

void ReportProblem(tracker::Tracker& tracker, std::string_view problem) {
  has_problem = true;
  tracker.Note("torch", false,
               "this torch cannot be followed: " + std::string(problem) +
                   "; its tensors were seen only as plain blocks, and its copies only by content");
}

}  // namespace whoholds::hooks::torch
