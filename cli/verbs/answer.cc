// whoholds answer: what the library runs when a program asks it for findings or holders, so that
// analysis never loads into that program. recording/question.h has the protocol.

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "analysis/analyze.h"
#include "analysis/suppressions.h"
#include "analysis/tables/holders.h"
#include "analysis/tables/present.h"
#include "analysis/tables/scopes.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/output/conclusion.h"
#include "cli/output/gate.h"
#include "cli/output/kept_lines.h"
#include "cli/output/output_folder.h"
#include "cli/system.h"
#include "cli/verbs/verbs.h"
#include "recording/format/api_format.h"
#include "recording/question.h"
#include "report/json/json.h"
#include "report/text/present_text.h"
#include "report/text/summary.h"
#include "report/text/text.h"
#include "report/web/html.h"
#include "report/wording.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;
using recording::Recording;

struct Question {
  fs::path recording;
  RunRecord run;  // Empty without a launcher.
  std::map<std::string, std::string> values;

  bool OmitsSource() const { return run.no_source || values.contains("no-source"); }
  uint64_t Number(const std::string& name) const {
    uint64_t number = 0;
    return values.contains(name) && absl::SimpleAtoi(values.at(name), &number) ? number : 0;
  }
  std::string Text(const std::string& name) const {
    return values.contains(name) ? values.at(name) : "";
  }
};

struct Answer {
  uint64_t count = 0;
  uint64_t bytes = 0;
  std::string text;
  std::string json;
};

// A forked child goes on from its ancestors' ids, but their findings are not its own.
void InheritTables(Recording& child, std::vector<Recording>& all) {
  std::string name = std::exchange(child.forked_from, "");
  while (!name.empty()) {
    const auto parent = std::ranges::find(
        all, name, [](const Recording& each) { return each.path.filename().string(); });
    if (parent == all.end()) return;
    child.modules.merge(parent->modules);
    child.codes.merge(parent->codes);
    child.stacks.merge(parent->stacks);
    child.files.merge(parent->files);
    for (const auto type : {recording::StackScopesRecord::kType, recording::BlockNameRecord::kType,
                            recording::FileStampRecord::kType})
      std::ranges::move(parent->others[type], std::back_inserter(child.others[type]));
    name = std::exchange(parent->forked_from, "");
  }
}

// The asking process first, then its descendants. The folder may hold other processes of a job,
// and earlier watches of this one.
absl::StatusOr<std::vector<Recording>> ReadFamily(const fs::path& path) {
  absl::StatusOr<Recording> own = recording::ReadRecording(path);
  if (!own.ok()) return own.status();
  const absl::StatusOr<std::vector<fs::path>> paths = ListRecordings(path.parent_path());
  if (!paths.ok()) return paths.status();
  std::vector<Recording> others;
  for (const fs::path& each : *paths) {
    if (each == path) continue;
    if (auto other = recording::ReadRecording(each); other.ok())
      others.push_back(*std::move(other));
  }
  InheritTables(*own, others);
  std::ranges::sort(others, {}, [](const Recording& each) { return each.header.started; });
  std::set<int64_t> pids = {own->header.pid};
  std::vector<Recording> family;
  family.push_back(*std::move(own));
  for (Recording& other : others) {
    if (other.host != family[0].host || other.header.started < family[0].header.started ||
        !pids.contains(other.header.parent_pid))
      continue;
    pids.insert(other.header.pid);
    family.push_back(std::move(other));
  }
  for (Recording& each : family) Prepare(each);
  return family;
}

// Returns how many findings went.
absl::StatusOr<uint64_t> Suppress(const Question& question, analysis::Report& report) {
  absl::StatusOr<std::string> text = question.run.suppressions;
  if (const std::string file = question.Text("suppressions"); !file.empty())
    text = ReadSuppressions(file);
  if (!text.ok()) return absl::InvalidArgumentError(text.status().message());
  const auto rules = analysis::ParseSuppressions(*text);
  if (!rules.ok()) return rules.status();
  analysis::Suppress(*rules, report.minor_findings);
  return analysis::Suppress(*rules, report.findings);
}

Answer AnswerWith(const analysis::Report& report, uint64_t suppressed) {
  Answer answer{.count = report.findings.size(),
                .text = report::RenderFindings(report.findings),
                .json = report::RenderJson(report, suppressed)};
  answer.bytes = ConfirmedBytes(report);
  return answer;
}

absl::Status WriteReports(const fs::path& folder, const std::string& json,
                          const std::string& html) {
  for (const std::string_view name : {kJsonReportName, kHtmlReportName}) {
    const std::string start = ReadFile(folder / name, 256).value_or("");
    if (!start.empty() && !absl::StrContains(start, "\"whoholds "))
      return absl::AlreadyExistsError((folder / name).string() + " is not from whoholds");
  }
  std::vector<fs::path> created;
  absl::Status status = CreateFolder(folder, created);
  if (status.ok()) status = ReplaceFile(folder / kJsonReportName, json);
  return status.ok() ? ReplaceFile(folder / kHtmlReportName, html) : status;
}

absl::Status CheckReportOptions(const Question& question) {
  constexpr std::array kWithValue = {"output", "min-finding", "suppressions", "scope"};
  for (const auto& [name, value] : question.values) {
    const bool is_switch = name == "findings-only" || name == "no-source" || name == "now";
    if (!is_switch && std::ranges::find(kWithValue, name) == kWithValue.end())
      return absl::InvalidArgumentError("'" + name + "' is not an option of a report");
    if (value.empty() != is_switch)
      return absl::InvalidArgumentError(name + (is_switch ? " takes no value" : " needs a value"));
  }
  return absl::OkStatus();
}

// Blocks outside the scope that was asked about have no bytes, and the asker knows that scope's
// name.
void FitToScope(const Question& question, std::vector<analysis::Finding>& findings) {
  std::erase_if(findings, [](const analysis::Finding& each) { return each.bytes == 0; });
  for (analysis::Finding& finding : findings) {
    if (finding.facts.scope == question.Text("scope")) finding.facts.scope.clear();
  }
}

bool IsOver(const analysis::Finding& finding) {
  return !finding.burden.lasts_to_end && !finding.facts.has_uncollected &&
         !finding.facts.is_still_growing && finding.kind != analysis::Kind::kLeak;
}

absl::StatusOr<Answer> AnswerReport(const Question& question, std::vector<Recording>& family) {
  if (absl::Status status = CheckReportOptions(question); !status.ok()) return status;
  std::optional<uint64_t> min_finding = family[0].header.min_finding;
  std::string error;
  if (question.values.contains("min-finding"))
    min_finding = recording::ParseSize(question.Text("min-finding"), error);
  if (!min_finding) return absl::InvalidArgumentError("min-finding: " + error);
  if (question.values.contains("scope")) analysis::KeepOnlyScope(family, question.Text("scope"));

  analysis::Run recorded(family);
  recorded.SetAsker(family[0]);
  // What the whole run's peak is says nothing about one scope.
  if (question.run.minor || question.values.contains("scope")) recorded.CountMinorFindings();
  recorded.ChooseUserCode(question.run.my_code);
  if (question.OmitsSource()) recorded.OmitSource();
  const bool findings_only = question.values.contains("findings-only");
  analysis::Report report = findings_only ? analysis::AnalyzeFindings(recorded, *min_finding)
                                          : analysis::Analyze(recorded, *min_finding);
  FitToScope(question, report.findings);
  if (question.values.contains("now")) std::erase_if(report.findings, IsOver);
  const absl::StatusOr<uint64_t> suppressed = Suppress(question, report);
  if (!suppressed.ok()) return suppressed.status();
  Answer answer = AnswerWith(report, *suppressed);
  if (question.values.contains("now")) {
    const analysis::Present present = analysis::PresentOf(recorded, family[0]);
    uint64_t total = 0;
    for (const analysis::AccountRow& row : present.account) total += row.bytes;
    answer.text =
        absl::StrCat("whoholds: ", report::FormatBytes(total), " resident now; ",
                     report::DescribeFindingCount(report.findings.size(), *suppressed), "\n\n",
                     answer.text, answer.text.empty() ? "" : "\n", report::RenderPresent(present));
    return answer;
  }
  if (findings_only) return answer;

  const fs::path folder = question.values.contains("output") ? fs::path(question.Text("output"))
                                                             : question.recording.parent_path();
  absl::Status written = WriteReports(
      folder, answer.json, report::RenderHtml(report, *suppressed, BuildViews(recorded, report)));
  if (written.ok() && recorded.with_source() && !question.values.contains("output"))
    written = WriteKeptLines(folder, recorded.sources().LinesToKeep());
  if (!written.ok()) return absl::UnavailableError(written.message());
  // The whole summary is about that scope, whose name may be one that `watch()` made up.
  std::erase_if(report.scopes,
                [&](const analysis::ScopeUse& use) { return use.name == question.Text("scope"); });
  answer.text = report::RenderSummary(report, *suppressed, (folder / kHtmlReportName).string());
  return answer;
}

absl::StatusOr<Answer> AnswerCheck(const Question& question, const Recording& own) {
  analysis::Run recorded({&own, 1});
  recorded.ChooseUserCode(question.run.my_code);
  if (question.OmitsSource()) recorded.OmitSource();
  analysis::Report report{.findings = analysis::AnalyzeCheck(
                              recorded, recording::ProgramTime(question.Number("time")))};
  const absl::StatusOr<uint64_t> suppressed = Suppress(question, report);
  if (!suppressed.ok()) return suppressed.status();
  return AnswerWith(report, *suppressed);
}

Answer AnswerWho(const Question& question, const Recording& own) {
  analysis::Run recorded({&own, 1});
  std::vector<std::string> paths =
      HoldersOf(recorded, own, recording::BlockId{question.Number("block")},
                recording::ProgramTime(question.Number("time")));
  if (const std::string owner = question.Text("owner"); !owner.empty())
    paths.push_back(analysis::DeclaredPath(owner, question.Text("label")));
  Answer answer{.count = paths.size()};
  for (const std::string& path : paths)
    absl::StrAppend(&answer.text, report::Printable(path), "\n");
  return answer;
}

absl::StatusOr<Answer> AnswerQuestion(const std::string& kind, const Question& question) {
  absl::StatusOr<std::vector<Recording>> family = ReadFamily(question.recording);
  if (!family.ok()) return absl::UnavailableError(family.status().message());
  if (kind == recording::kAskReport) return AnswerReport(question, *family);
  if (kind == recording::kAskCheck) return AnswerCheck(question, family->front());
  if (kind == recording::kAskWho) return AnswerWho(question, family->front());
  return absl::UnimplementedError("the library is newer than this command: install both again");
}

}  // namespace

int AnswerVerb(const std::vector<std::string>& words) {
  if (words.size() < 2)
    return Fail(absl::InvalidArgumentError("this verb is for the library; try whoholds report"));
  SurviveFileSizeLimit();
  Question question{.recording = words[1]};
  question.run = ReadRunRecord(question.recording.parent_path()).value_or(RunRecord{});
  for (const std::string& word : std::span(words).subspan(2)) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(word, absl::MaxSplits('=', 1));
    question.values[parts.first] = parts.second;
  }
  const absl::StatusOr<Answer> result = AnswerQuestion(words[0], question);
  const bool was_refused = absl::IsInvalidArgument(result.status());
  if (!result.ok() && !was_refused) return Fail(result.status());
  const Answer answer = result.value_or(Answer{.text = std::string(result.status().message())});
  const recording::AnswerEnd end{.count = answer.count,
                                 .bytes = answer.bytes,
                                 .text_size = answer.text.size() + 1,
                                 .json_size = answer.json.size() + 1,
                                 .was_refused = was_refused};
  std::fwrite(answer.text.c_str(), 1, end.text_size, stdout);
  std::fwrite(answer.json.c_str(), 1, end.json_size, stdout);
  std::fwrite(&end, sizeof end, 1, stdout);
  return std::fflush(stdout) == 0 ? 0 : Fail(SystemError(errno, "cannot write the answer"));
}

}  // namespace whoholds::cli
