#include "analysis/job.h"

#include "analysis/timeline.h"
#include "analysis/trees.h"

namespace whoholds::analysis {

void DescribeJob(Graph& graph, Report& report) {
  const Trees trees(graph);
  AddTimelines(graph, trees, report);
}

}  // namespace whoholds::analysis
