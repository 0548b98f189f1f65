// The page of a comparison draws the same JSON that scripts read.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "report/account_words.h"
#include "report/diff.h"
#include "report/finding_words.h"
#include "report/text/text.h"
#include "report/web/embedded.h"
#include "report/web/page.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using Json = nlohmann::ordered_json;
using analysis::Paired;

Json RunJson(const NamedRun& run) {
  const analysis::Peak& peak = run.report.peak;
  return {{"name", ValidUtf8(run.name)},
          {"command", run.report.command},
          {"peak",
           {{"total", peak.HostTotal()},
            {"private", peak.private_bytes},
            {"file", peak.file},
            {"shared", peak.shared},
            {"pinned", peak.pinned},
            {"device", peak.device},
            {"unattributed", peak.unattributed}}}};
}

Json JsonOf(const analysis::Finding& finding) {
  const analysis::Words words = WordsOf(finding);
  Json sites = Json::array();
  for (const analysis::Site& site : finding.sites) {
    sites.push_back({{"role", NameOf(site.role)},
                     {"file", site.file},
                     {"line", site.line},
                     {"function", site.function},
                     {"source", site.source}});
  }
  return {{"kind", NameOf(finding.kind)}, {"level", NameOf(finding.level)},
          {"bytes", finding.bytes},       {"memory", NameOf(finding.memory)},
          {"detail", words.detail},       {"sites", std::move(sites)},
          {"holders", finding.holders},   {"held_sides", HeldSides(finding)},
          {"advice", words.advice},       {"saves", finding.saving.bytes}};
}

Json JsonOf(const analysis::FileUse& file) {
  return {{"path", file.path},
          {"access", NameOf(file.access)},
          {"mapped", file.mapped},
          {"copied", file.copied},
          {"peak_ratio", file.peak_ratio}};
}

Json JsonOf(const analysis::Device& device) {
  return {{"name", device.name}, {"host", device.host}, {"peak", device.peak}};
}

Json JsonOf(const analysis::ProcessGroup& group) {
  return {{"label", group.label},
          {"count", group.count},
          {"rss", group.each.rss},
          {"uss", group.each.uss},
          {"pss", group.each.pss}};
}

template <typename T>
Json PairJson(const Paired<T>& pair) {
  return {{"before", pair.before ? JsonOf(*pair.before) : Json(nullptr)},
          {"after", pair.after ? JsonOf(*pair.after) : Json(nullptr)}};
}

template <typename T>
Json PairsJson(const std::vector<Paired<T>>& pairs) {
  Json list = Json::array();
  for (const Paired<T>& pair : pairs) list.push_back(PairJson(pair));
  return list;
}

Json DiffJson(const Diff& diff) {
  const analysis::Comparison& comparison = diff.comparison;
  Json findings = Json::array();
  for (const analysis::FindingChange& change : comparison.findings) {
    findings.emplace_back(Json{{"status", NameOf(change.status)}}).update(PairJson(change));
  }
  Json account = Json::array();
  for (const auto& [title, before, after] : CompareAccounts(diff.before.report, diff.after.report))
    account.push_back({{"title", title}, {"before", before}, {"after", after}});
  Json cost;
  if (comparison.process_cost) {
    cost = {{"label", comparison.process_cost->label}, {"bytes", comparison.process_cost->bytes}};
  }
  return {{"schema", 1},
          {"generator", Generator()},
          {"before", RunJson(diff.before)},
          {"after", RunJson(diff.after)},
          {"peak_change", analysis::Change(diff.before.report.peak.HostTotal(),
                                           diff.after.report.peak.HostTotal())},
          {"predicted_saving", comparison.predicted_saving},
          {"added_bytes", comparison.added_bytes},
          {"changes", std::move(findings)},
          {"account", std::move(account)},
          {"processes", PairsJson(comparison.processes)},
          {"process_cost", std::move(cost)},
          {"devices", PairsJson(comparison.devices)},
          {"files", PairsJson(comparison.files)},
          {"caveats", comparison.caveats}};
}

}  // namespace

std::string RenderDiffJson(const Diff& diff) {
  return DiffJson(diff).dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string RenderDiffHtml(const Diff& diff) {
  Json json = DiffJson(diff);
  json["page"] = "diff";
  const FileNames names(diff.comparison.files);
  for (size_t i = 0; i < diff.comparison.files.size(); ++i) {
    json["files"][i]["name"] = names.Of(diff.comparison.files[i].Latest().path);
  }
  return RenderPage("whoholds diff: " + diff.before.name + " and " + diff.after.name,
                    std::move(json), RenderDiffText(diff));
}

}  // namespace whoholds::report
