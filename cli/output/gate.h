// The options that turn a figure into an exit status, for every verb that has one.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/model.h"
#include "recording/options/options.h"
#include "report/diff.h"

namespace whoholds::cli {

// Both give kExitFindings, after saying why, if a figure is over its limit. Otherwise, if what was
// not seen could put one there, kExitFailure after logging what. Otherwise, or without a limit, 0.
int ApplyGates(const analysis::Report& report, const recording::Options& options,
               bool as_markdown = false);
// `has_shown_rows` if the reader has the comparison before them.
int ApplyGates(const report::Diff& diff, std::optional<uint64_t> fail_over,
               std::optional<uint64_t> fail_rise, bool has_shown_rows);

// What --fail-over counts.
uint64_t ConfirmedBytes(const analysis::Report& report);

}  // namespace whoholds::cli
