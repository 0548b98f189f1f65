#include "cli/launch/folder_keeper.h"

namespace whoholds::cli {

std::unique_ptr<FolderKeeper> FolderKeeper::Start(const std::string& /*folder*/,
                                                  const std::filesystem::path& /*library*/) {
  return nullptr;
}

}  // namespace whoholds::cli
