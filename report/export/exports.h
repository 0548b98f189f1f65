// Renders a run in the formats of other tools. docs/exports.md says what each holds.
#pragma once

#include <string>

#include "analysis/model.h"
#include "analysis/tables/views.h"

namespace whoholds::report {

// The pickle that torch.cuda.memory._dump_snapshot writes.
std::string RenderTorchSnapshot(const analysis::Profile& profile);

// profile.proto, compressed with gzip.
std::string RenderPprof(const analysis::Profile& profile);

// The Trace Event Format, which is JSON.
std::string RenderPerfetto(const analysis::Report& report, const analysis::Views& views);

// One Graphviz graph, with a cluster for each finding.
std::string RenderDot(const analysis::Report& report, const analysis::Views& views);

}  // namespace whoholds::report
