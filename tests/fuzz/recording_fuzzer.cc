// Recordings: the reader, every detector, and every report and export.

#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "analysis/analyze.h"
#include "analysis/run/native_names.h"
#include "analysis/run/run.h"
#include "analysis/tables/profile.h"
#include "recording/format/tree_format.h"
#include "report/export/exports.h"
#include "report/json/json.h"
#include "report/text/summary.h"
#include "report/web/html.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/recording_bundle.h"

namespace whoholds::fuzz {
namespace {

std::vector<recording::Recording> Read(std::string_view bundle) {
  std::vector<recording::Recording> recordings;
  std::map<int64_t, int> images;
  for (const std::string_view file : FilesOf(bundle)) {
    auto parsed = recording::ParseRecording(file);
    if (!parsed.ok()) continue;
    // Children name their parents' files.
    const int64_t pid = parsed->header.pid;
    parsed->path =
        absl::StrCat("run/kept-", pid, "-", images[pid]++,
                     std::string(pid != 0 ? recording::kRecordingSuffix : recording::kTreeSuffix));
    // Reading the machine's libraries would take most of the time, and they are libdw's to parse.
    for (auto& [id, module] : parsed->modules) module.file_modified = 0;
    analysis::NameNativeHolders(*parsed);
    recordings.push_back(*std::move(parsed));
  }
  return recordings;
}

}  // namespace

void Try(std::string_view input) {
  const std::vector<recording::Recording> recordings = Read(input);
  analysis::Run recorded(recordings);
  recorded.OmitSource();
  const uint64_t min_finding = recordings.empty() ? 0 : recordings[0].options.min_finding;
  const analysis::Report report = analysis::Analyze(recorded, min_finding);
  const analysis::Views views = analysis::BuildViews(recorded, report);
  Require(report::RenderSummary(report, 0, "").find('\x1b') == std::string::npos);
  report::RenderDot(report, views);
  // These take ten times as long as all the above, so they take turns.
  const size_t turn = std::hash<std::string_view>()(input) % 8;
  if (turn == 0) Require(nlohmann::json::accept(report::RenderJson(report, 0)));
  if (turn == 1) Require(nlohmann::json::accept(report::RenderPerfetto(report, views)));
  if (turn == 2) report::RenderHtml(report, 0, views);
  if (turn == 3 && !recorded.images().empty()) {
    const auto profile =
        analysis::WholeProfile(recorded, *analysis::ProcessesBySize(recorded).at(0));
    report::RenderTorchSnapshot(profile);
    report::RenderPprof(profile);
  }
}

}  // namespace whoholds::fuzz
