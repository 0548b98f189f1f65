#include "cli/output/run_record.h"

#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "analysis/run/paths.h"
#include "cli/files.h"
#include "cli/output/output_folder.h"
#include "recording/secrets/secrets.h"

namespace whoholds::cli {
namespace {

using Json = nlohmann::json;

// JSON holds only UTF-8, so strings are stored with C's escapes.
std::string Unescape(const Json& json) {
  std::string bytes;
  if (!absl::CUnescape(json.get<std::string>(), &bytes)) throw std::runtime_error("bad escape");
  return bytes;
}

RunRecord Decode(const Json& json) {
  RunRecord record;
  for (const Json& word : json.at("command")) record.command.push_back(Unescape(word));
  if (json.contains("code")) record.exit.code = json.at("code").get<int64_t>();
  if (json.contains("signal")) record.exit.signal = json.at("signal").get<int>();
  record.min_finding = json.at("min_finding").get<uint64_t>();
  record.minor = json.value("minor", false);
  record.no_source = json.value("no_source", false);
  record.my_code = Unescape(json.value("my_code", Json("")));
  record.attached = json.value("attached", false);
  record.job = Unescape(json.value("job", Json("")));
  record.suppressions = Unescape(json.at("suppressions"));
  record.obstacle = Unescape(json.at("obstacle"));
  return record;
}

}  // namespace

std::vector<std::string> CommandToShow(const std::vector<std::string>& command,
                                       const recording::Options& options,
                                       const std::filesystem::path& directory) {
  if (options.no_mask) return command;
  return recording::MaskCommand(command, [&](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::exists(directory / analysis::PathOf(path), ignored);
  });
}

std::string EncodeRunRecord(const RunRecord& record) {
  Json json = {{"command", Json::array()},
               {"min_finding", record.min_finding},
               {"minor", record.minor},
               {"no_source", record.no_source},
               {"my_code", absl::CEscape(record.my_code)},
               {"attached", record.attached},
               {"job", absl::CEscape(record.job)},
               {"suppressions", absl::CEscape(record.suppressions)},
               {"obstacle", absl::CEscape(record.obstacle)}};
  for (const std::string& word : record.command) json["command"].push_back(absl::CEscape(word));
  if (record.exit.code) json["code"] = *record.exit.code;
  if (record.exit.signal) json["signal"] = *record.exit.signal;
  return json.dump(1) + "\n";
}

void MergeRunRecord(const RunRecord& next, std::optional<RunRecord>& merged) {
  const auto severity = [](const analysis::Exit& exit) {
    return exit.signal || exit.code.value_or(0) != 0 ? 2 : exit.code ? 0 : 1;
  };
  if (!merged) {
    merged = next;
  } else if (severity(next.exit) > severity(merged->exit)) {
    merged->exit = next.exit;
  }
  merged->no_source |= next.no_source;
  if (merged->obstacle.empty()) merged->obstacle = next.obstacle;
}

absl::StatusOr<RunRecord> ReadRunRecord(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kRunRecordName;
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (absl::IsNotFound(text.status())) {
    std::map<uint32_t, RunRecord> last_attempts;
    for (const RankFolder& rank : ListRankFolders(folder)) {
      if (const auto record = ReadRunRecord(rank.path); record.ok())
        last_attempts[rank.place.number] = *record;
    }
    std::optional<RunRecord> merged;
    for (const auto& [rank, record] : last_attempts) MergeRunRecord(record, merged);
    if (merged) return *merged;
  }
  if (!text.ok()) return text.status();
  try {
    return Decode(Json::parse(*text));
  } catch (const std::exception&) {
    return absl::DataLossError(path.string() + " is damaged");
  }
}

}  // namespace whoholds::cli
