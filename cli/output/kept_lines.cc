#include "cli/output/kept_lines.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "cli/files.h"
#include "cli/output/output_folder.h"

namespace whoholds::cli {
namespace {

nlohmann::json ReadJsonFile(const std::filesystem::path& path) {
  std::error_code ignored;
  // A link in somebody else's folder could lead to a report of the reader's.
  if (!std::filesystem::is_regular_file(std::filesystem::symlink_status(path, ignored))) return {};
  return nlohmann::json::parse(ReadFile(path).value_or(""), nullptr, false);
}

std::string TextField(const nlohmann::json& object, const char* name) {
  const auto field = object.find(name);
  return field != object.end() && field->is_string() ? field->get<std::string>() : "";
}

// Every object in it, at any depth, that has a file, a line and its source.
std::vector<const nlohmann::json*> SitesIn(const nlohmann::json& root) {
  std::vector<const nlohmann::json*> sites;
  for (std::vector<const nlohmann::json*> waiting = {&root}; !waiting.empty();) {
    const nlohmann::json& json = *waiting.back();
    waiting.pop_back();
    if (!json.is_structured()) continue;
    if (json.contains("source") && json.contains("line") && json["line"].is_number_integer()) {
      sites.push_back(&json);
    } else {
      for (const nlohmann::json& inner : json) waiting.push_back(&inner);
    }
  }
  return sites;
}

// A recording without stamps proves nothing of any file, but the run's own report has its lines.
void TakeLinesOfReport(const nlohmann::json& report, analysis::QuotedLines& lines) {
  for (const nlohmann::json* site : SitesIn(report)) {
    const std::string file = TextField(*site, "file");
    const auto language = recording::LanguageOf(file);
    const std::string source = TextField(*site, "source");
    if (!language || source.empty()) continue;
    lines[{file, ""}].emplace(
        site->at("line").get<int>(),
        recording::SourceText(source, *language).MaskedLine(1, [](const std::string&) {
          return false;
        }));
  }
}

}  // namespace

void ReadKeptLines(const std::filesystem::path& folder,
                   std::span<const recording::Recording> recordings, analysis::QuotedLines& lines) {
  const nlohmann::json kept = ReadJsonFile(folder / kKeptLinesName);
  for (const nlohmann::json* site : SitesIn(kept)) {
    std::string file;
    std::string source;
    if (absl::CUnescape(TextField(*site, "file"), &file) &&
        absl::CUnescape(TextField(*site, "source"), &source)) {
      lines[{file, TextField(*site, "version")}].emplace(site->at("line").get<int>(), source);
    }
  }
  if (kept.is_null() && std::ranges::any_of(recordings, [](const recording::Recording& each) {
        return !each.stacks.empty() && !analysis::PrivacyOf(each);
      })) {
    TakeLinesOfReport(ReadJsonFile(folder / kJsonReportName), lines);
  }
}

absl::Status WriteKeptLines(const std::filesystem::path& folder,
                            const analysis::QuotedLines& lines) {
  if (std::error_code ignored; lines.empty()) {
    std::filesystem::remove(folder / kKeptLinesName, ignored);
    return absl::OkStatus();
  }
  nlohmann::json kept = nlohmann::json::array();
  for (const auto& [file, numbered] : lines) {
    // JSON holds only UTF-8, so strings are stored with C's escapes.
    for (const auto& [line, source] : numbered) {
      kept.push_back({{"file", absl::CEscape(file.first)},
                      {"version", file.second},
                      {"line", line},
                      {"source", absl::CEscape(source)}});
    }
  }
  return ReplaceFile(folder / kKeptLinesName, kept.dump(1) + "\n");
}

}  // namespace whoholds::cli
