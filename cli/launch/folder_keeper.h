// Lets descendants that have changed their user go on recording, while the output folder and its
// files stay their owner's alone.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

namespace whoholds::cli {

// Serves for as long as it lives.
class FolderKeeper {
 public:
  // Null unless the launcher is root, since nobody else's descendants can change their user and
  // stay watched. `folder` is spelt as the library has it.
  static std::unique_ptr<FolderKeeper> Start(const std::string& folder,
                                             const std::filesystem::path& library);

  FolderKeeper() = default;
  FolderKeeper(const FolderKeeper&) = delete;
  FolderKeeper& operator=(const FolderKeeper&) = delete;
  virtual ~FolderKeeper() = default;
};

}  // namespace whoholds::cli
