#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "report/export/exports.h"
#include "report/finding_words.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

constexpr const char* kBlockStyle = R"(, shape=box3d, style=filled, fillcolor="#cfe6f5")";
constexpr const char* kCutStyle = R"(, color="#d55e00", fontcolor="#d55e00", style=dashed)";

// Graphviz reads backslash escapes and HTML entities even in a quoted label.
std::string Label(const std::vector<std::string>& lines) {
  std::vector<std::string> escaped;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    escaped.push_back(
        absl::StrReplaceAll(Printable(line), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}));
  }
  return absl::StrCat("label=\"", absl::StrJoin(escaped, "\\n"), "\"");
}

void AddNode(std::string& out, const std::string& id, const std::vector<std::string>& lines,
             const char* style) {
  absl::StrAppend(&out, "    ", id, " [", Label(lines), style, "];\n");
}

void AddEdge(std::string& out, const std::string& prefix, size_t from, size_t to,
             const std::vector<std::string>& lines, const char* style) {
  absl::StrAppend(&out, "    ", prefix, from, " -> ", prefix, to, " [", Label(lines), style,
                  "];\n");
}

std::vector<std::string> BlockLines(const analysis::Finding& finding) {
  std::vector<std::string> lines = {FormatBytes(finding.bytes), WordsOf(finding).detail};
  if (!finding.sites.empty()) {
    lines.push_back(DescribePlace(finding.sites[0]));
    lines.push_back(finding.sites[0].source);
  }
  return lines;
}

void AddDrawing(std::string& out, const std::string& prefix, const analysis::Drawing& drawing,
                const analysis::Finding& finding) {
  for (size_t i = 0; i < drawing.nodes.size(); ++i) {
    const analysis::Drawing::Node& node = drawing.nodes[i];
    AddNode(out, absl::StrCat(prefix, i),
            node.is_block && node.name == "block" ? BlockLines(finding) : std::vector{node.name},
            node.is_block ? kBlockStyle : "");
  }
  for (const analysis::Drawing::Edge& edge : drawing.edges) {
    AddEdge(out, prefix, edge.from, edge.to, {edge.label, edge.cut ? "cut here" : ""},
            edge.cut ? kCutStyle : "");
  }
}

void AddStages(std::string& out, const std::string& prefix,
               const std::vector<analysis::Stage>& stages) {
  for (size_t i = 0; i < stages.size(); ++i) {
    const analysis::Stage& stage = stages[i];
    const std::string id = absl::StrCat(prefix, i);
    if (stage.site) {
      AddNode(out, id,
              {NameOf(stage.role), absl::StrCat(NameOfStage(stage.memory), " memory"),
               DescribePlace(*stage.site), stage.site->source},
              kBlockStyle);
    } else {
      AddNode(out, id, {BaseName(stage.path)}, ", shape=note");
    }
    if (i > 0) {
      AddEdge(out, prefix, i - 1, i, {stage.arrival},
              stage.role == analysis::SiteRole::kCopy ? kCutStyle : "");
    }
  }
}

}  // namespace

std::string RenderDot(const analysis::Report& report, const analysis::Views& views) {
  std::string out = absl::StrFormat(
      "digraph whoholds {\n  graph [rankdir=LR, labelloc=t, fontname=\"sans-serif\", %s];\n"
      "  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n"
      "  edge [fontname=\"monospace\"];\n",
      Label({DescribeCommand(report.command), DescribeFindingCount(report.findings.size(), 0)}));
  // Graphviz stacks clusters from the bottom up.
  for (size_t number = report.findings.size(); number > 0; --number) {
    const analysis::Finding& finding = report.findings[number - 1];
    const analysis::CopyFlow& flow = views.flows.at(number - 1);
    const std::string title = absl::StrFormat("%d. %s, %s (%s)", number, DescribeKind(finding),
                                              FormatBytes(finding.bytes), NameOf(finding.level));
    absl::StrAppend(&out, "  subgraph cluster_", number, " {\n    ", Label({title}), ";\n");
    const std::string prefix = absl::StrCat("finding", number, "_");
    const analysis::Drawing& drawing =
        finding.drawing.nodes.empty() ? flow.holders : finding.drawing;
    AddDrawing(out, prefix + "object", drawing, finding);
    AddStages(out, prefix + "stage", flow.stages);
    if (flow.stages.empty() &&
        std::ranges::none_of(drawing.nodes, &analysis::Drawing::Node::is_block)) {
      AddNode(out, prefix + "block", BlockLines(finding), kBlockStyle);
    }
    out += "  }\n";
  }
  return out + "}\n";
}

}  // namespace whoholds::report
