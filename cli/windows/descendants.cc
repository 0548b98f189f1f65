#include "cli/descendants.h"

#include <algorithm>
#include <system_error>

namespace whoholds::cli {

bool IsOrphanOfRun(Pid /*pid*/, const std::filesystem::path& /*folder*/,
                   std::span<const std::filesystem::path> own_files) {
  return std::ranges::any_of(own_files, [](const std::filesystem::path& file) {
    std::error_code ignored;
    return std::filesystem::exists(file, ignored);
  });
}

void Inspect(Pid /*pid*/, const std::filesystem::path& /*folder*/,
             recording::Sighting& /*sighting*/) {}

bool IsBusy(Pid /*pid*/) { return false; }

uint64_t LargestEndedDescendant() { return 0; }

}  // namespace whoholds::cli
