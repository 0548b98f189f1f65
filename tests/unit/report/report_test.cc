#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>

#include "analysis/model.h"
#include "report/json/json.h"
#include "report/text/summary.h"
#include "report/text/text.h"
#include "report/web/html.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr uint64_t kMiB = uint64_t{1} << 20;

analysis::Report Doubled() {
  analysis::Report report;
  report.command = {"python", "loader.py"};
  report.exit.code = 0;
  report.peak = {.private_bytes = 9318 * kMiB, .file = 9011 * kMiB, .unattributed = 310 * kMiB};
  report.processes.emplace_back().pid = 4242;
  report.peak_seconds = 12;
  report.account = {{.what = analysis::Sort::kFile,
                     .memory = analysis::Memory::kFile,
                     .bytes = 9011 * kMiB,
                     .name = "/data/model.safetensors"},
                    {.what = analysis::Sort::kBlocks,
                     .bytes = 9000 * kMiB,
                     .role = analysis::HolderRole::kWeights,
                     .holders = {"global model -> .weight"},
                     .holders_seconds = 3.0},
                    {.what = analysis::Sort::kUnknown, .bytes = 310 * kMiB},
                    {.what = analysis::Sort::kOwn, .bytes = 8 * kMiB}};

  analysis::Finding& finding = report.findings.emplace_back();
  finding.kind = analysis::Kind::kSecondCopy;
  finding.level = analysis::Level::kConfirmed;

  finding.bytes = 9011 * kMiB;
  finding.seconds = 41.2;
  finding.at_peak = true;
  finding.saved_words = {"412 tensors", "sampled bytes equal", "Keep the view."};
  finding.sites = {{analysis::SiteRole::kCopy,
                    "/app/loader.py",
                    47,
                    "load",
                    "  weights[name] = view.clone()",
                    {}},
                   {analysis::SiteRole::kOriginal, "/app/loader.py", 45, "load", "", {}}};
  finding.files = {"/data/model.safetensors"};

  report.files = {{"/data/model.safetensors",
                   "safetensors",
                   analysis::Access::kViewedAndCopied,
                   9011 * kMiB,
                   9011 * kMiB,
                   9011 * kMiB,
                   9011 * kMiB,
                   2.0,
                   {}}};
  report.coverage = {{"libc", true, "hooked"}, {"cuda", false, "no driver was loaded"}};
  return report;
}

// Every string that the watched program can choose is `text`.
analysis::Report FilledWith(const std::string& text) {
  const analysis::Site site = {analysis::SiteRole::kCopy, text, 1, text, text,
                               {{text, text, 1, text}}};
  analysis::Report report = Doubled();
  report.command = report.processes[0].command = {text};
  report.processes[0].host = text;
  analysis::Finding& finding = report.findings[0];
  finding.saved_words = {text, text, text};
  finding.holders = finding.files = finding.tensors = {text};
  finding.sites = {site};
  report.holders = {{1, analysis::Memory::kPrivate, {site}, {text}}};
  report.files[0].path = report.files[0].format = text;
  report.files[0].notes = {text};
  report.peak_site = site;
  report.account = {{.bytes = kMiB,
                     .name = text,
                     .process = text,
                     .holders = {text},
                     .parts = {{text, kMiB}},
                     .sites = {site}}};
  report.coverage = {{text, false, text}};
  return report;
}

TEST(Text, KeepsGoodUtf8AndSpellsOutTheRest) {
  EXPECT_EQ(ValidUtf8("größe 模型 🙂\n"), "größe 模型 🙂\n");
  EXPECT_EQ(ValidUtf8("caf\xE9"), "caf\\xe9");
  EXPECT_EQ(ValidUtf8("\xE2\x82"), "\\xe2\\x82");                    // Cut short.
  EXPECT_EQ(ValidUtf8("\xC0\xBC"), "\\xc0\\xbc");                    // An overlong "<".
  EXPECT_EQ(ValidUtf8("\xED\xA0\x80"), "\\xed\\xa0\\x80");           // A surrogate.
  EXPECT_EQ(ValidUtf8("\xF4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80");  // Past U+10FFFF.
  EXPECT_EQ(Printable("\x1B[2J\r\n\xC2\x9B"), "\\x1b[2J\\x0d\\x0a\\xc2\\x9b");
}

TEST(Wording, FormatsBytes) {
  EXPECT_EQ(FormatBytes(0), "0 B");
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(64 * kMiB), "64.0 MiB");
  EXPECT_EQ(FormatBytes(310 * kMiB), "310 MiB");
  EXPECT_EQ(FormatBytes(std::numeric_limits<uint64_t>::max()), "16.0 EiB");
}

TEST(Wording, NamesAFileByWhatTellsItApart) {
  const std::vector<analysis::FileUse> files = {{"/m/base/v1/model.bin"}, {"/m/tuned/v1/model.bin"},
                                                {"/m/base/v2/model.bin"}, {"/m/big_model.bin"},
                                                {"/v2/model.bin"},        {"/m/big_model.bin"}};
  const FileNames names({}, files);
  EXPECT_EQ(names.Of("/m/base/v1/model.bin"), "base/v1/model.bin");
  EXPECT_EQ(names.Of("/m/tuned/v1/model.bin"), "tuned/v1/model.bin");
  EXPECT_EQ(names.Of("/m/base/v2/model.bin"), "base/v2/model.bin");
  EXPECT_EQ(names.Of("/v2/model.bin"), "/v2/model.bin");
  EXPECT_EQ(names.Of("/m/big_model.bin"), "big_model.bin");
}

TEST(Wording, QuotesACommandForTheShell) {
  const std::vector<std::string> command = {"python", "-c", "print('a b')", ""};
  EXPECT_EQ(DescribeCommand(command), R"(python -c 'print('\''a b'\'')' '')");
}

TEST(Summary, ShowsThePeakTheFindingTheFileAndTheGaps) {
  EXPECT_EQ(
      RenderSummary(Doubled(), 2, "out/report.html"),
      R"(whoholds: peak 17.9 GiB = 9.1 private + 8.8 file-backed (reclaimable); 1 finding, 2 suppressed

1. second copy  8.8 GiB  412 tensors, for 41 s, at the peak
   copy      loader.py:47  weights[name] = view.clone()
   original  loader.py:45
   file      model.safetensors
   confirmed sampled bytes equal
   fix       Keep the view.

At the peak, after 12.0 s:
   8.8 GiB  49%  mapped file model.safetensors
   8.8 GiB  49%  weights: held by global model (seen at 3.0 s)
   310 MiB   2%  unknown
   8.0 MiB   0%  in smaller rows

File               access                 used    mapped    copied   peak
model.safetensors  viewed and copied   8.8 GiB   8.8 GiB   8.8 GiB  2.00x

Not observed: cuda (no driver was loaded).
Report: out/report.html
)");
}

TEST(Summary, StaysShortWithManyFindings) {
  analysis::Report report = Doubled();
  report.findings.resize(50, report.findings[0]);
  report.files.resize(50, report.files[0]);
  const std::string summary = RenderSummary(report, 0, "");
  EXPECT_LE(std::ranges::count(summary, '\n'), 40);
  EXPECT_THAT(summary, HasSubstr("47 more findings"));
  EXPECT_THAT(summary, HasSubstr("46 more files"));
}

TEST(Summary, DoesNotCallAnUnwatchedRunClean) {
  EXPECT_EQ(RenderSummary({}, 0, ""), "whoholds: nothing was recorded\n");
}

TEST(Summary, PassesNoControlCharacterToTheTerminal) {
  const std::string text = "\x1B]0;x\a\r\xFF";
  const std::string summary = RenderSummary(FilledWith(text), 0, text);
  EXPECT_EQ(summary.find_first_of("\x1B\a\r\xFF"), std::string::npos);
  EXPECT_THAT(summary, HasSubstr("\\x1b]0;x\\x07\\x0d\\xff"));
}

TEST(Json, HoldsTheContractsFields) {
  const auto json = nlohmann::json::parse(RenderJson(Doubled(), 2));
  EXPECT_EQ(json["schema"], 1);
  EXPECT_EQ(json["exit"].dump(), R"({"code":0,"signal":null})");
  EXPECT_EQ(json["peak"]["total"], (9318 + 9011) * kMiB);
  EXPECT_EQ(json["suppressed"], 2);
  EXPECT_TRUE(json["processes"][0]["parent"].is_null());
  EXPECT_EQ(json["findings"][0]["sites"][0]["line"], 47);
  EXPECT_EQ(json["files"][0]["peak_ratio"], 2.0);
}

TEST(Json, IsValidWhateverTheProgramSupplied) {
  analysis::Report report = FilledWith("\"\\\n\xFF");
  report.files[0].peak_ratio = std::numeric_limits<double>::quiet_NaN();
  const auto json = nlohmann::json::parse(RenderJson(report, 0));
  EXPECT_EQ(json["findings"][0]["sites"][0]["stack"][0]["function"], "\"\\\n\\xff");
  EXPECT_EQ(json["files"][0]["peak_ratio"], 0.0);
}

nlohmann::json DataOf(const std::string& page) {
  const std::string opening = R"(<script id="data" type="application/json">)";
  const size_t begin = page.find(opening) + opening.size();
  return nlohmann::json::parse(page.substr(begin, page.find("</script>") - begin));
}

TEST(Html, HoldsTheSummaryForAViewerWithoutScripts) {
  EXPECT_THAT(RenderHtml(Doubled(), 0, {}), HasSubstr("1. second copy  8.8 GiB"));
}

TEST(Html, KeepsMarkupAsText) {
  const std::string page = RenderHtml(FilledWith("</script></title><img src=x>\x1B\xFF"), 0, {});
  EXPECT_THAT(page, Not(HasSubstr("<img")));
  EXPECT_EQ(page.find_first_of("\x1B\xFF"), std::string::npos);
  EXPECT_EQ(DataOf(page)["frames"][0]["function"], "</script></title><img src=x>\\x1b\\xff");
}

TEST(Html, StoresAFrameOnce) {
  analysis::Report report = FilledWith("load");
  report.findings.resize(100, report.findings[0]);
  const nlohmann::json data = DataOf(RenderHtml(report, 0, {}));
  EXPECT_EQ(data["frames"].size(), 1);
  EXPECT_EQ(data["findings"][99]["sites"][0]["stack"].dump(), "[0]");
}

}  // namespace
}  // namespace whoholds::report
