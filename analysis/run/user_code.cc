#include "analysis/run/user_code.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "analysis/run/cells.h"
#include "analysis/run/paths.h"
#include "recording/installed_paths.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::IsInInstalledPackage;
using recording::IsInstalledPython;
using recording::IsWindowsPath;

constexpr int kNativeRank = 5;

// Lower is better.
int Rank(const Frame& frame) {
  if (frame.user) return frame.file.starts_with('<') && !CellOf(frame.file) ? 1 : 0;
  if (frame.python && !frame.package.empty())
    return known::IsOneOf(frame.package, known::kFrameworks) ? 3 : 2;
  return frame.python ? 4 : kNativeRank;
}

// An entry of --my-code: the name of a package, or an absolute path.
bool IsInEntry(std::string_view path, const std::string& entry) {
  const std::string file = absl::StrCat(std::string(path), "/");
  if (entry.find('/') == std::string::npos)
    return absl::StrContains(file, "/" + entry + "/") || file.ends_with("/" + entry + ".py/");
  // A project's folder may hold its virtual environment.
  return file.starts_with(entry + "/") &&
         !IsInstalledPython(path.substr(std::min(entry.size(), path.size())));
}

}  // namespace

bool IsInWindowsFolder(std::string_view path) {
  const std::string start(path.substr(0, 16));
  return IsWindowsPath(path) && absl::StartsWithIgnoreCase(start.substr(2), "/windows/") &&
         !absl::StartsWithIgnoreCase(start.substr(2), "/windows/temp/");
}

bool IsLibraryModule(std::string_view module) {
  return module.empty() || known::IsInstalledLibrary(module) || known::IsInterpreter(module) ||
         IsInWindowsFolder(module) ||
         (IsWindowsPath(module) && known::HasOneOf(module, known::kWindowsLibraryFolders));
}

void UserCode::Choose(std::string_view list, const std::string& directory,
                      std::set<std::string> scripts) {
  scripts_ = std::move(scripts);
  packages_.clear();
  std::vector<std::string> entries = absl::StrSplit(std::string(list), ',', absl::SkipWhitespace());
  for (std::string& entry : entries) {
    absl::StripAsciiWhitespace(&entry);
    if (entry.find_first_of("./\\") != std::string::npos) {
      entry = (PathOf(directory) / PathOf(entry)).lexically_normal().generic_string();
      if (entry.ends_with('/')) entry.pop_back();
    }
    chosen_.push_back(std::move(entry));
  }
}

bool UserCode::IsChosen(std::string_view path) const {
  return std::ranges::any_of(chosen_,
                             [&](const std::string& entry) { return IsInEntry(path, entry); });
}

std::vector<std::string> UserCode::Unmatched(const std::set<std::string>& files) const {
  std::vector<std::string> entries = chosen_;
  std::erase_if(entries, [&](const std::string& entry) {
    return std::ranges::any_of(files,
                               [&](const std::string& file) { return IsInEntry(file, entry); });
  });
  return entries;
}

std::string UserCode::PackageOf(std::string_view path) const {
  if (const auto known = packages_.find(path); known != packages_.end()) return known->second;
  std::string& package = packages_[std::string(path)];
  if (IsChosen(path)) return package;
  constexpr std::string_view kPackages = "-packages/";
  if (IsInInstalledPackage(path) && path.find(kPackages) != std::string_view::npos) {
    path.remove_prefix(path.rfind(kPackages) + kPackages.size());
    package = path.substr(0, path.find_first_of("./"));
  } else if (!IsInstalledPython(path) && recording::IsAbsolutePath(path)) {
    package = installed_.PackageOf(path);
  }
  return package;
}

bool UserCode::Has(const Frame& frame) const {
  const std::string& file = frame.file;
  if (frame.python && CellOf(file)) return true;
  if (frame.python && !chosen_.empty()) return IsChosen(file) || scripts_.contains(file);
  if (file.empty() || IsInstalledPython(file) ||
      !PackageOf(frame.python ? file : frame.module).empty())
    return false;
  if (frame.python) {
    // The script that pip writes for a package's command.
    const bool is_command = (absl::StrContains(file, "/bin/") && !file.ends_with(".py")) ||
                            file.ends_with(".exe/__main__.py");
    return !is_command && !known::IsCompiledByTorch(file);
  }
  return !IsLibraryModule(frame.module) &&
         !known::StartsWithOneOf(file, known::kSystemSourceRoots) &&
         !known::HasOneOf(file, known::kToolchainFolders);
}

const Frame* FrameToBlame(const FrameRefs& stack) {
  const Frame* best = nullptr;
  int best_rank = kNativeRank;
  for (const Frame& frame : stack) {
    const int rank = Rank(frame);
    if (rank == 0) return &frame;
    if (rank >= best_rank) continue;
    best = &frame;
    best_rank = rank;
  }
  if (best != nullptr || stack.empty()) return best;
  for (const Frame& frame : stack) {
    if (!IsLibraryModule(frame.module)) return &frame;
  }
  return &stack.front().get();
}

}  // namespace whoholds::analysis
