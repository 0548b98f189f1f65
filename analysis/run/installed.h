// Tells the files of installed packages wherever they lie, by the metadata that an installer wrote.

#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace whoholds::analysis {

// It reads this machine's files, each folder once.
class InstalledPackages {
 public:
  // The top-level package or module that the file belongs to. Empty if none was installed there.
  std::string PackageOf(std::string_view path) const;

 private:
  const std::set<std::string>& NamesIn(const std::string& folder) const;

  mutable std::map<std::string, std::set<std::string>> names_;
};

}  // namespace whoholds::analysis
