#include "analysis/run/symbolizer.h"

#include <windows.h>

#include <optional>

#include "absl/strings/str_cat.h"
#include "analysis/run/module_data.h"
#include "analysis/run/paths.h"
#include "analysis/run/user_code.h"
#include "analysis/run/windows/debug_help.h"
#include "analysis/run/windows/pe_functions.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kLongestName = 300;

uint64_t Join(DWORD high, DWORD low) { return (uint64_t{high} << 32) | low; }

std::string Readable(const std::string& symbol) {
  const bool is_mangled = symbol.starts_with("_Z") || symbol.starts_with('?');
  return (is_mangled ? DemangleName(symbol) : symbol).substr(0, kLongestName);
}

}  // namespace

bool IsUnchanged(const recording::Module& module) {
  constexpr uint64_t kTicksBefore1970 = 116'444'736'000'000'000;
  WIN32_FILE_ATTRIBUTE_DATA info{};
  return GetFileAttributesExW(PathOf(module.path).c_str(), GetFileExInfoStandard, &info) != 0 &&
         Join(info.nFileSizeHigh, info.nFileSizeLow) == module.file_size &&
         (Join(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime) -
          kTicksBefore1970) *
                 100 ==
             module.file_modified;
}

class Symbolizer::Image {
 public:
  explicit Image(const recording::Module& module) : path_(module.path) {
    if (IsUnchanged(module)) functions_.emplace(PathOf(path_));
  }

  const std::vector<Frame>& Resolve(uint64_t address, bool with_lines) {
    std::vector<Frame>& frames = frames_[{address, with_lines}];
    if (!frames.empty()) return frames;
    // The system's own lines are not there to be had, and are slow to look for.
    if (functions_ && with_lines && !debug_help_ && !IsInWindowsFolder(path_))
      debug_help_.emplace(PathOf(path_));
    frames = debug_help_ && with_lines ? debug_help_->FramesAt(address - 1) : std::vector<Frame>(1);
    std::string& outermost = frames.back().function;
    if (outermost.empty() && functions_)
      outermost = functions_->SymbolAt(static_cast<uint32_t>(address - 1));
    if (outermost.empty()) outermost = absl::StrCat("0x", absl::Hex(address - 1));
    for (Frame& frame : frames) {
      frame.function = Readable(frame.function);
      frame.module = path_;
    }
    return frames;
  }

 private:
  std::string path_;
  std::optional<PeFunctions> functions_;
  std::optional<DebugHelp> debug_help_;
  std::map<std::pair<uint64_t, bool>, std::vector<Frame>> frames_;
};

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

const std::vector<Frame>& Symbolizer::Resolve(const recording::Module& module, uint64_t address,
                                              bool with_lines) {
  std::unique_ptr<Image>& image = images_[{module.path, module.file_size, module.file_modified}];
  if (!image) image = std::make_unique<Image>(module);
  return image->Resolve(address, with_lines);
}

}  // namespace whoholds::analysis
