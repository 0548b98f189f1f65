// Renders the comparison of two runs. docs/diff.md describes the fields.
#pragma once

#include <string>

#include "analysis/diff/comparison.h"
#include "analysis/model.h"

namespace whoholds::report {

struct NamedRun {
  std::string name;  // As the user gave it.
  analysis::Report report;
};

struct Diff {
  NamedRun before;
  NamedRun after;
  analysis::Comparison comparison;
};

std::string RenderDiffText(const Diff& diff);
std::string RenderDiffMarkdown(const Diff& diff);
std::string RenderDiffJson(const Diff& diff);
std::string RenderDiffHtml(const Diff& diff);

// The part of the text that has the rows of the account.
std::string RenderAccountChanges(const Diff& diff);

}  // namespace whoholds::report
