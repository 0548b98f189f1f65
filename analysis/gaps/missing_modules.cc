#include "analysis/gaps/missing_modules.h"

#include "analysis/run/sources.h"
#include "analysis/run/symbolizer.h"

namespace whoholds::analysis {

std::set<std::string> MissingModules(const Run& run) {
  std::set<std::string> paths;
  for (const Recording* image : run.images()) {
    for (const auto& [id, module] : image->modules) {
      // The kernel's vDSO never had a file.
      if (module.file_size != 0 && !IsUnchanged(module)) paths.insert(module.path);
    }
  }
  return paths;
}

std::optional<Coverage> MissingModulesGap(const Run& run) {
  const std::set<std::string> paths = MissingModules(run);
  if (paths.empty()) return std::nullopt;
  return Coverage{"function names", false,
                  ListOfNames(paths) +
                      " changed or moved since the run, so stacks show addresses; report where "
                      "the program ran, before it is rebuilt"};
}

}  // namespace whoholds::analysis
