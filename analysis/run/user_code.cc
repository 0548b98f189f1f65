#include "analysis/run/user_code.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "analysis/run/paths.h"
#include "recording/installed_paths.h"

namespace whoholds::analysis {
namespace {

using recording::IsInInstalledPackage;
using recording::IsInstalledPython;
using recording::IsWindowsPath;

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Packages that copy on their caller's behalf.
bool IsInFramework(std::string_view file) {
  constexpr std::array kNames = {"torch", "numpy", "safetensors", "h5py",
                                 "onnx",  "gguf",  "whoholds"};
  return std::ranges::any_of(
      kNames, [&](const char* name) { return Has(file, absl::StrCat("-packages/", name, "/")); });
}

bool IsLibraryOnWindows(std::string_view module) {
  // Wherever they are installed.
  constexpr std::array kLibraries = {"torch_cpu.",
                                     "torch_cuda",
                                     "torch_python.",
                                     "c10.",
                                     "c10_",
                                     "whoholds.",
                                     "whoholds_allocators.",
                                     "ntdll.",
                                     "kernel32.",
                                     "kernelbase.",
                                     "ucrtbase",
                                     "msvcrt.",
                                     "msvcp1",
                                     "vcruntime1",
                                     "vcomp1",
                                     "mkl_",
                                     "openblas",
                                     "nvcuda",
                                     "cudart64",
                                     "cupti64",
                                     "cublas",
                                     "cudnn"};
  if (!IsWindowsPath(module)) return false;
  const std::string name = absl::AsciiStrToLower(std::string(BaseName(module)));
  // The standard library's extensions, and conda's libraries.
  return IsInWindowsFolder(module) || Has(module, "/DLLs/") || Has(module, "/Library/bin/") ||
         (name.ends_with(".dll") && std::ranges::any_of(kLibraries, [&](const char* each) {
            return name.starts_with(each);
          }));
}

// The headers and start-up code of MSVC and MinGW.
bool IsOfWindowsCompiler(std::string_view file) {
  constexpr std::array kFolders = {"/VC/Tools/MSVC/",  "/Windows Kits/",      "/src/vctools/",
                                   "mingw32/include/", "/mingw-w64/include/", "/mingw-w64-crt/"};
  return std::ranges::any_of(kFolders, [&](const char* each) { return Has(file, each); });
}

// What torch.compile writes into its cache, wherever that is: "4m/c4m<49 more>.py".
bool IsFromInductor(std::string_view file) {
  const std::string_view name = BaseName(file);
  return name.size() == 55 && name.starts_with('c') && name.ends_with(".py") &&
         file.ends_with(std::string("/").append(name, 1, 2).append("/").append(name));
}

// Lower is better.
int Rank(const Frame& frame) {
  if (frame.user) return frame.file.starts_with('<') ? 1 : 0;
  if (frame.python && IsInInstalledPackage(frame.file)) return IsInFramework(frame.file) ? 3 : 2;
  if (frame.python) return 4;
  return IsLibraryModule(frame.module) ? 6 : 5;
}

}  // namespace

bool IsInWindowsFolder(std::string_view path) {
  const std::string start(path.substr(0, 16));
  return IsWindowsPath(path) && absl::StartsWithIgnoreCase(start.substr(2), "/windows/") &&
         !absl::StartsWithIgnoreCase(start.substr(2), "/windows/temp/");
}

bool IsInterpreter(std::string_view module) {
  return BaseName(module).starts_with("python") || BaseName(module).starts_with("libpython");
}

bool IsLibraryModule(std::string_view module) {
  // Wherever they are installed.
  constexpr std::array kLibraries = {
      "libtorch", "libc10",  "libstdc++", "libwhoholds", "libopenblas", "libmkl",    "libblis",
      "libgomp",  "libiomp", "libcuda.",  "libcudart",   "libcupti",    "libcublas", "libcudnn"};
  const std::string_view name = BaseName(module);
  return module.empty() || module.starts_with("/usr/lib") || module.starts_with("/lib") ||
         IsInstalledPython(module) || IsInterpreter(module) || IsLibraryOnWindows(module) ||
         std::ranges::any_of(kLibraries, [&](const char* each) { return name.starts_with(each); });
}

bool IsUserCode(const Frame& frame) {
  if (frame.file.empty() || IsInstalledPython(frame.file)) return false;
  if (frame.python) {
    if (IsFromInductor(frame.file)) return false;
    // The script that pip writes for a package's command.
    return !(Has(frame.file, "/bin/") && !frame.file.ends_with(".py")) &&
           !frame.file.ends_with(".exe/__main__.py");
  }
  return !IsLibraryModule(frame.module) && !frame.file.starts_with("/usr/include/") &&
         !frame.file.starts_with("/usr/lib/") && !Has(frame.file, "/include/c++/") &&
         !Has(frame.file, "/include/whoholds/") && !frame.file.starts_with("/rustc/") &&
         !Has(frame.file, "/.cargo/registry/") && !IsOfWindowsCompiler(frame.file);
}

const Frame* FrameToBlame(std::span<const Frame> stack) {
  return stack.empty() ? nullptr : &*std::ranges::min_element(stack, {}, Rank);
}

}  // namespace whoholds::analysis
