// The lines that made a group of small objects.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {

// Whether a library made most of it while being imported.
bool IsFromImport(Run& run, const Recording& image, const recording::GroupLines& lines);

// Where the container grew, and where the interpreter took new arenas for its objects. Without
// either, the lines in `sources` that assign or add to the last name in `path`. That guess only
// points the reader somewhere, and no verdict depends on it.
std::vector<Site> SitesOfGroup(Run& run, const Recording& image, const recording::GroupLines& lines,
                               const std::string& path, const std::vector<SourceFile>& sources);

}  // namespace whoholds::analysis
