// The lines that made a group of small objects.
#pragma once

#include <string>
#include <vector>

#include "analysis/run/graph.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {

// Whether a library made most of it while being imported.
bool IsFromImport(Graph& graph, const Recording& image, const recording::GroupLines& lines);

// Where the container grew, and where the interpreter took new arenas for its objects. Without
// either, the lines in `sources` that assign or add to the last name in `path`.
std::vector<Site> SitesOfGroup(Graph& graph, const Recording& image,
                               const recording::GroupLines& lines, const std::string& path,
                               const std::vector<std::string>& sources);

}  // namespace whoholds::analysis
