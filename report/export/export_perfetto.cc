#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "report/export/exports.h"
#include "report/finding_words.h"
#include "report/text/text.h"
#include "report/web/embedded.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using Json = nlohmann::ordered_json;

// Above any real pid: for the run as a whole, and for a pid that two hosts share.
constexpr int64_t kWholeRun = int64_t{1} << 23;

class Trace {
 public:
  // The event, for more fields.
  Json& Add(const char* phase, int64_t pid, const std::string& name, double seconds,
            Json args = Json::object()) {
    return events_.emplace_back(Json{{"ph", phase},
                                     {"pid", pid},
                                     {"tid", pid},
                                     {"cat", "whoholds"},
                                     {"name", Printable(name)},
                                     {"ts", std::llround(seconds * 1e6)},
                                     {"args", std::move(args)}});
  }

  void NameProcess(int64_t pid, const std::string& name) {
    Add("M", pid, "process_name", 0, {{"name", Printable(name)}});
  }

  void AddMark(int64_t pid, const std::string& name, double seconds, Json args) {
    Add("i", pid, name, seconds, std::move(args))["s"] = "p";
  }

  void AddSpan(const std::string& name, double begin, double end, Json args) {
    const Json id = {{"local", absl::StrCat(++spans_)}};
    Add("b", kWholeRun, name, begin, std::move(args))["id2"] = id;
    Add("e", kWholeRun, name, end)["id2"] = id;
  }

  void AddTimeline(int64_t pid, const std::vector<analysis::Sample>& timeline) {
    using analysis::Peak;
    for (const auto& [name, kind] :
         {std::pair{"private", &Peak::private_bytes}, std::pair{"file", &Peak::file},
          std::pair{"shared", &Peak::shared}, std::pair{"pinned", &Peak::pinned},
          std::pair{"device", &Peak::device}}) {
      bool is_used = false;
      for (const analysis::Sample& sample : timeline) is_used |= sample.bytes.*kind > 0;
      if (!is_used) continue;
      for (const analysis::Sample& sample : timeline) {
        Add("C", pid, name, sample.seconds, {{"bytes", sample.bytes.*kind}});
      }
    }
  }

  std::string Finish() {
    const Json json = {{"traceEvents", std::move(events_)},
                       {"displayTimeUnit", "ms"},
                       {"otherData", {{"generator", Generator()}}}};
    return json.dump() + "\n";
  }

 private:
  Json events_ = Json::array();
  uint64_t spans_ = 0;
};

std::string SiteText(const analysis::Site& site) {
  return Printable(absl::StrCat(DescribePlace(site), site.source.empty() ? "" : "  ", site.source));
}

// A finding has no moment of its own, so its mark stands at the peak.
void AddFinding(Trace& trace, const analysis::Report& report, const analysis::Views& views,
                size_t index) {
  const analysis::Finding& finding = report.findings[index];
  const std::string title = absl::StrCat(index + 1, ". ", DescribeKind(finding));
  const analysis::Words words = WordsOf(finding);
  Json args = {{"bytes", finding.bytes},
               {"level", NameOf(finding.level)},
               {"held by", Printable(absl::StrJoin(finding.holders, "; "))},
               {"evidence", Printable(words.evidence)},
               {"fix", Printable(words.advice)}};
  for (const analysis::Site& site : finding.sites) {
    if (!args.contains(NameOf(site.role))) args[NameOf(site.role)] = SiteText(site);
  }
  trace.AddMark(kWholeRun, title, report.peak_seconds, std::move(args));

  const analysis::CopyFlow& flow = views.flows.at(index);
  for (const analysis::Point& point : flow.held_twice) {
    trace.Add("C", kWholeRun, title + ": held twice", point.seconds, {{"bytes", point.bytes}});
  }
  for (const analysis::Stage& stage : flow.stages) {
    if (stage.role == analysis::SiteRole::kNone || !stage.lifetime || !stage.site) continue;
    trace.AddSpan(absl::StrCat(title, ": ", NameOf(stage.role)), stage.lifetime->born,
                  stage.lifetime->ended,
                  {{"memory", NameOfStage(stage.memory)}, {"at", SiteText(*stage.site)}});
  }
}

}  // namespace

std::string RenderPerfetto(const analysis::Report& report, const analysis::Views& views) {
  Trace trace;
  trace.NameProcess(kWholeRun, "whole run: " + DescribeCommand(report.command));
  trace.AddTimeline(kWholeRun, report.timeline);
  trace.AddMark(kWholeRun, "peak", report.peak_seconds,
                {{"host bytes", report.peak.HostTotal()}, {"device bytes", report.peak.device}});
  if (const auto& failure = report.out_of_memory) {
    trace.AddMark(kWholeRun, "out of memory on " + failure->device, failure->seconds,
                  {{"requested bytes", failure->requested}, {"at", SiteText(failure->site)}});
  }
  for (size_t i = 0; i < report.findings.size(); ++i) AddFinding(trace, report, views, i);

  std::map<std::pair<std::string, int64_t>, int64_t> ids;
  std::set<int64_t> taken;
  for (const analysis::Process& process : report.processes) {
    const auto [id, is_new] = ids.try_emplace({process.host, process.pid}, process.pid);
    if (is_new && !taken.insert(process.pid).second) id->second = kWholeRun + std::ssize(ids);
    trace.NameProcess(id->second,
                      process.label.empty() ? DescribeCommand(process.command) : process.label);
    trace.AddTimeline(id->second, process.timeline);
  }
  for (const analysis::Collections& entry : views.collections) {
    trace.AddMark(entry.pid, "collection", entry.seconds,
                  {{"collections", entry.count}, {"freed bytes", entry.bytes}});
  }
  return trace.Finish();
}

}  // namespace whoholds::report
