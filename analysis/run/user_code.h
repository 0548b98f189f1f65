// Tells the user's own code from the standard library and installed packages.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/model.h"
#include "analysis/run/installed.h"

namespace whoholds::analysis {

// Innermost first. The frames belong to a Run, and its stacks share them.
using FrameRefs = std::vector<std::reference_wrapper<const Frame>>;

bool IsInWindowsFolder(std::string_view path);

bool IsLibraryModule(std::string_view module);

class UserCode {
 public:
  // As --my-code lists it: packages, folders and files. Of Python's files, only those and the
  // scripts are then the user's. Relative paths are from `directory`.
  void Choose(std::string_view list, const std::string& directory, std::set<std::string> scripts);

  bool HasChoice() const { return !chosen_.empty(); }
  // The chosen entries that none of those files is in.
  std::vector<std::string> Unmatched(const std::set<std::string>& files) const;

  bool Has(const Frame& frame) const;
  // The installed package that a file is part of. Empty for the user's and the standard library's.
  std::string PackageOf(std::string_view path) const;

 private:
  bool IsChosen(std::string_view path) const;

  InstalledPackages installed_;
  std::vector<std::string> chosen_;  // Names of packages, and absolute paths.
  std::set<std::string> scripts_;
  mutable std::map<std::string, std::string, std::less<>> packages_;
};

// The frame to blame: the innermost of the user's, or else the nearest thing to one. Null only for
// an empty stack.
const Frame* FrameToBlame(const FrameRefs& stack);

}  // namespace whoholds::analysis
