// The page's data is report.json, made compact, and the views. web/src/data.ts has its types.
#include "report/web/html.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "report/json/json.h"
#include "report/text/summary.h"
#include "report/text/text.h"
#include "report/web/page.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostTimelines = 24;

double Rounded(double seconds) { return std::round(seconds * 1e5) / 1e5; }

// Stacks name their frames by index, since most frames are in many.
class FrameTable {
 public:
  size_t IndexOf(const analysis::Frame& frame) {
    const auto [entry, is_new] =
        indices_.try_emplace(std::tuple(ValidUtf8(frame.function), ValidUtf8(frame.file),
                                        frame.line, ValidUtf8(frame.module)),
                             frames_.size());
    if (is_new) {
      frames_.push_back({{"function", frame.function},
                         {"file", frame.file},
                         {"line", frame.line},
                         {"module", frame.module},
                         {"python", frame.python},
                         {"inlined", frame.inlined},
                         {"user", frame.user}});
    }
    return entry->second;
  }

  void SetSource(size_t index, const std::string& source) {
    if (!source.empty()) frames_[index]["source"] = source;
  }

  // Wherever in `json` they are.
  void ReplaceStacks(Json& json) {
    if (!json.is_structured()) return;
    const auto stack = json.find("stack");
    if (stack == json.end()) {
      for (Json& child : json) ReplaceStacks(child);
      return;
    }
    for (Json& frame : *stack) {
      frame = IndexOf({frame["function"], frame["file"], frame["line"], frame["module"],
                       frame["python"], frame["inlined"], frame["user"]});
    }
  }

  Json Take() { return std::move(frames_); }

 private:
  absl::flat_hash_map<std::tuple<std::string, std::string, int, std::string>, size_t> indices_;
  Json frames_ = Json::array();
};

Json SiteJson(const analysis::Site& site, FrameTable& frames) {
  Json stack = Json::array();
  for (const analysis::Frame& frame : site.stack) stack.push_back(frames.IndexOf(frame));
  return {{"role", NameOf(site.role)}, {"file", site.file},     {"line", site.line},
          {"function", site.function}, {"source", site.source}, {"stack", std::move(stack)}};
}

Json StageJson(const analysis::Stage& stage, const FileNames& names, FrameTable& frames) {
  Json json = {{"memory", NameOfStage(stage.memory)},
               {"role", NameOf(stage.role)},
               {"arrival", stage.arrival},
               {"path", stage.path},
               {"name", names.Of(stage.path)}};
  if (stage.site) json["site"] = SiteJson(*stage.site, frames);
  if (stage.lifetime) {
    json["lifetime"] = {{"born", Rounded(stage.lifetime->born)},
                        {"ended", Rounded(stage.lifetime->ended)},
                        {"freed", stage.lifetime->freed}};
  }
  return json;
}

Json DrawingJson(const analysis::Drawing& drawing) {
  Json json = {{"nodes", Json::array()}, {"edges", Json::array()}};
  for (const analysis::Drawing::Node& node : drawing.nodes) {
    json["nodes"].push_back({{"name", node.name}, {"block", node.is_block}});
  }
  for (const analysis::Drawing::Edge& edge : drawing.edges) {
    json["edges"].push_back(
        {{"from", edge.from}, {"to", edge.to}, {"label", edge.label}, {"cut", edge.cut}});
  }
  return json;
}

Json FlowJson(const analysis::CopyFlow& flow, const FileNames& names, FrameTable& frames) {
  Json json = {{"stages", Json::array()},
               {"held_twice", Json::array()},
               {"holders", DrawingJson(flow.holders)}};
  for (const analysis::Stage& stage : flow.stages) {
    json["stages"].push_back(StageJson(stage, names, frames));
  }
  for (const analysis::Point& point : flow.held_twice) {
    json["held_twice"].push_back(Json::array({Rounded(point.seconds), point.bytes}));
  }
  return json;
}

Json ProfileJson(const analysis::Profile& profile, FrameTable& frames) {
  std::vector<size_t> indices;
  for (const auto& [frame, source] : profile.frames) {
    indices.push_back(frames.IndexOf(frame));
    frames.SetSource(indices.back(), source);
  }
  Json allocations = Json::array();
  for (const analysis::Allocation& allocation : profile.allocations) {
    Json stack = Json::array();
    for (const uint32_t frame : allocation.frames) stack.push_back(indices[frame]);
    allocations.push_back({{"stack", std::move(stack)},
                           {"folded", allocation.folded_stacks},
                           {"bytes", allocation.at_peak}});
  }
  return {{"pid", profile.pid},
          {"host", profile.host},
          {"unattributed", profile.unattributed},
          {"allocations", std::move(allocations)}};
}

Json CollectionsJson(const analysis::Collections& entry) {
  return {{"pid", entry.pid},
          {"seconds", Rounded(entry.seconds)},
          {"count", entry.count},
          {"bytes", entry.bytes}};
}

// The run's own timeline still counts the smaller processes.
void DropSmallTimelines(const analysis::Report& report, Json& processes) {
  std::vector<std::pair<uint64_t, size_t>> sizes;
  sizes.reserve(report.processes.size());
  for (const analysis::Process& process : report.processes) {
    sizes.emplace_back(process.peak.HostTotal() + process.peak.device, sizes.size());
  }
  std::ranges::sort(sizes, std::greater());
  for (size_t i = kMostTimelines; i < sizes.size(); ++i) {
    processes[sizes[i].second]["timeline"] = Json::array();
  }
}

}  // namespace

std::string RenderHtml(const analysis::Report& report, uint64_t suppressed,
                       const analysis::Views& views) {
  return RenderHtml(report, suppressed, views, JsonOf(report, suppressed));
}

std::string RenderHtml(const analysis::Report& report, uint64_t suppressed,
                       const analysis::Views& views, Json json) {
  json.erase("minor_findings");
  FrameTable frames;
  frames.ReplaceStacks(json);
  DropSmallTimelines(report, json["processes"]);
  for (size_t i = 0; i < report.processes.size(); ++i) {
    json["processes"][i]["command"] = DescribeCommand(report.processes[i].command);
    json["processes"][i].erase("snapshots");
  }
  const FileNames names(report.findings, report.files);
  for (size_t i = 0; i < report.files.size(); ++i) {
    json["files"][i]["name"] = names.Of(report.files[i].path);
  }
  for (size_t i = 0; i < report.findings.size(); ++i) {
    Json& finding = json["findings"][i];
    finding["circumstances"] = DescribeCircumstances(report.findings[i]);
    finding["saving"] = DescribeSaving(report.findings[i]);
    finding["counted_pointers"] = report.findings[i].cause == analysis::Cause::kPointerCycle;
    if (i < views.flows.size() && !views.flows[i].stages.empty()) {
      finding["flow"] = FlowJson(views.flows[i], names, frames);
    }
  }
  json["collections"] = Json::array();
  json["profiles"] = Json::array();
  for (const analysis::Collections& entry : views.collections) {
    json["collections"].push_back(CollectionsJson(entry));
  }
  for (const analysis::Profile& profile : views.profiles) {
    json["profiles"].push_back(ProfileJson(profile, frames));
  }
  const std::string command = DescribeCommand(report.command);
  json["page"] = "report";
  json["command"] = command;
  json["ending"] = DescribeExit(report.exit);
  json["missing_modules"] = views.missing_modules;
  json["frames"] = frames.Take();
  return RenderPage("whoholds: " + command, std::move(json), RenderSummary(report, suppressed, ""));
}

}  // namespace whoholds::report
