#include "analysis/account/origins.h"

#include "absl/strings/str_cat.h"
#include "analysis/run/user_code.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {

std::string PackageOf(std::string_view path) {
  constexpr std::string_view kPackages = "-packages/";
  if (const size_t at = path.rfind(kPackages); at != std::string_view::npos) {
    path.remove_prefix(at + kPackages.size());
    // "_cffi_backend" is a part of cffi.
    if (path.starts_with('_')) return std::string(path.substr(1, path.find_first_of("._/", 1) - 1));
    return std::string(path.substr(0, path.find_first_of("./")));
  }
  if (known::IsInterpreter(path) || recording::IsInstalledPython(path)) return "Python";
  const bool is_systems = known::StartsWithOneOf(path, known::kSystemLibraryFolders) ||
                          known::StartsWithOneOf(path, known::kSystemDataFolders) ||
                          IsInWindowsFolder(path);
  return is_systems ? "system libraries" : std::string(known::FileNameOf(path));
}

std::string CallingLibrary(Run& run, StackRef stack) {
  for (const std::string_view path : run.LibrariesOf(stack)) {
    if (!known::LibraryIs(path, known::kRuntime | known::kDriver)) return std::string(path);
  }
  return "";
}

std::optional<std::string> ImportedPackage(Run& run, StackRef stack) {
  bool is_import = false;
  std::string package;
  for (const Frame& frame : run.PythonFramesOf(stack)) {
    if (frame.user && !is_import) return std::nullopt;
    is_import |= frame.file.starts_with(known::kImportMachinery);
    if (package.empty() && !frame.package.empty())
      package = recording::IsInInstalledPackage(frame.file) ? PackageOf(frame.file) : frame.package;
  }
  if (!is_import) return std::nullopt;
  return package.empty() ? "Python" : package;
}

RunningCalls::RunningCalls(Run& run, StackRef stack) {
  const FrameRefs& frames = run.PythonFramesOf(stack);
  if (frames.empty() || frames.back().get().file.ends_with(known::kThreadingFile)) return;
  for (const Frame& frame : frames) functions_.insert(frame.function);
}

bool RunningCalls::MayHold(const std::string& path) const {
  // Any other root has a word in front, such as its thread.
  const size_t space = path.find(' ');
  const std::string first = path.substr(0, space);
  return functions_.empty() || !first.ends_with("()") ||
         functions_.contains(first.substr(0, first.size() - 2));
}

Phase PhaseOf(Run& run, StackRef stack) {
  Phase phase = Phase::kNone;
  if (ImportedPackage(run, stack)) return phase;
  for (const Frame& frame : run.PythonFramesOf(stack)) {
    if (frame.user) continue;
    if (known::kTorchBackwardCall.Is(frame.file, frame.function)) return Phase::kBackward;
    if (known::HasOneOf(frame.file, known::kTorchLoaderFolders)) return Phase::kLoading;
    // An optimizer may call the forward pass, as it does under Lightning.
    if (phase != Phase::kNone) continue;
    if (known::HasOneOf(frame.file, known::kTorchOptimizerFolders)) phase = Phase::kOptimizer;
    if (known::kTorchModuleCall.Is(frame.file, frame.function) ||
        frame.file.ends_with(known::kTorchFunctions)) {
      phase = Phase::kForward;
    }
  }
  return phase;
}

std::string ModuleOf(Run& run, StackRef stack) {
  const FrameRefs& frames = run.PythonFramesOf(stack);
  for (size_t i = 1; i < frames.size(); ++i) {
    const Frame& caller = frames[i];
    if (caller.user || !known::kTorchModuleCall.Is(caller.file, caller.function)) continue;
    const Frame& forward = frames[i - 1];
    return !forward.owner.empty()
               ? forward.owner
               : absl::StrCat(std::string(known::FileNameOf(forward.file)), ":", forward.line);
  }
  return "outside modules";
}

}  // namespace whoholds::analysis
