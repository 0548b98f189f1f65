#include "report/json/saved_report.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "report/text/text.h"

namespace whoholds::report {
namespace {

using Json = nlohmann::ordered_json;

// Leaves `value` alone if the field is missing or null, and throws if it has another type.
template <typename T>
void Read(const Json& json, const char* key, T& value) {
  if (const auto field = json.find(key); field != json.end() && !field->is_null()) {
    field->get_to(value);
  }
}

template <typename T>
void Read(const Json& json, const char* key, std::optional<T>& value) {
  if (const auto field = json.find(key); field != json.end() && !field->is_null()) {
    value = field->get<T>();
  }
}

// Throws if the name is none of the enum's.
template <typename Enum>
Enum EnumOf(const char* key, const std::string& name) {
  if (const std::optional<Enum> value = analysis::Named<Enum>(name)) return *value;
  throw std::invalid_argument(absl::StrCat(key, " '", Printable(name.substr(0, 40)), "'"));
}

template <typename Enum>
void ReadName(const Json& json, const char* key, Enum& value) {
  std::optional<std::string> name;
  Read(json, key, name);
  if (name) value = EnumOf<Enum>(key, *name);
}

template <typename T>
std::vector<T> ListOf(const Json& json, const char* key, T (*convert)(const Json&)) {
  std::vector<T> items;
  if (const auto field = json.find(key); field != json.end()) {
    for (const Json& item : field->get_ref<const Json::array_t&>()) items.push_back(convert(item));
  }
  return items;
}

analysis::Peak PeakOf(const Json& json) {
  analysis::Peak peak;
  json.at("private").get_to(peak.private_bytes);
  Read(json, "file", peak.file);
  Read(json, "shared", peak.shared);
  Read(json, "pinned", peak.pinned);
  Read(json, "device", peak.device);
  Read(json, "unattributed", peak.unattributed);
  return peak;
}

analysis::Site SiteOf(const Json& json) {
  analysis::Site site;
  ReadName(json, "role", site.role);
  Read(json, "file", site.file);
  Read(json, "line", site.line);
  Read(json, "function", site.function);
  Read(json, "source", site.source);
  return site;
}

analysis::Finding FindingOf(const Json& json) {
  analysis::Finding finding{.sites = ListOf(json, "sites", SiteOf)};
  finding.kind = EnumOf<analysis::Kind>("kind", json.at("kind"));
  json.at("bytes").get_to(finding.bytes);
  Read(json, "saves", finding.saving.bytes);
  Read(json, "peak_before", finding.saving.peak_before);
  ReadName(json, "level", finding.level);
  ReadName(json, "memory", finding.memory);
  analysis::Words& words = finding.saved_words.emplace();
  Read(json, "detail", words.detail);
  Read(json, "holders", finding.holders);
  std::vector<std::string> sides;
  Read(json, "held_sides", sides);
  for (size_t i = 0; i < sides.size() && i < finding.holders.size(); ++i)
    finding.side_held[finding.holders[i]] = EnumOf<analysis::SiteRole>("held_sides", sides[i]);
  Read(json, "advice", words.advice);
  return finding;
}

analysis::AccountRow AccountRowOf(const Json& json) {
  analysis::AccountRow row{.sites = ListOf(json, "sites", SiteOf)};
  row.what = EnumOf<analysis::Sort>("what", json.at("what"));
  json.at("bytes").get_to(row.bytes);
  ReadName(json, "memory", row.memory);
  ReadName(json, "detail", row.detail);
  ReadName(json, "role", row.role);
  Read(json, "name", row.name);
  Read(json, "imported", row.imported);
  Read(json, "folded", row.is_folded);
  Read(json, "holders", row.holders);
  return row;
}

analysis::Sample SampleOf(const Json& json) { return {json.at("seconds"), PeakOf(json)}; }

analysis::Process ProcessOf(const Json& json) {
  analysis::Process process{.timeline = ListOf(json, "timeline", SampleOf)};
  Read(json, "pid", process.pid);
  Read(json, "parent", process.parent);
  Read(json, "host", process.host);
  ReadName(json, "ending", process.ending);
  Read(json, "label", process.label);
  if (json.contains("peak")) process.peak = PeakOf(json["peak"]);
  if (json.contains("usage")) {
    const Json& most = json["usage"].at("peak");
    Read(most, "rss", process.most.rss);
    Read(most, "uss", process.most.uss);
    Read(most, "pss", process.most.pss);
  }
  return process;
}

analysis::FileUse FileOf(const Json& json) {
  analysis::FileUse file;
  Read(json, "path", file.path);
  ReadName(json, "access", file.access);
  Read(json, "mapped", file.mapped);
  Read(json, "copied", file.copied);
  Read(json, "peak_ratio", file.peak_ratio);
  return file;
}

analysis::Coverage CoverageOf(const Json& json) {
  return {json.at("what"), json.at("observed"), json.at("why")};
}

analysis::BlindSpot BlindSpotOf(const Json& json) {
  analysis::BlindSpot spot;
  Read(json, "why", spot.why);
  Read(json, "bytes", spot.bytes);
  return spot;
}

analysis::Device DeviceOf(const Json& json) {
  analysis::Device device;
  Read(json, "name", device.name);
  Read(json, "host", device.host);
  Read(json, "peak", device.peak);
  return device;
}

}  // namespace

absl::StatusOr<analysis::Report> ParseSavedReport(std::string_view text) try {
  const Json json = Json::parse(text);
  if (!json.contains("schema") || !json.contains("peak") || !json.contains("findings")) {
    return absl::InvalidArgumentError("it is JSON, but not a report of whoholds");
  }
  if (const int schema = json["schema"]; schema != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("its schema is ", schema, ", and this whoholds reads only 1"));
  }
  analysis::Report report{.peak = PeakOf(json["peak"]),
                          .account = ListOf(json, "account", AccountRowOf),
                          .processes = ListOf(json, "processes", ProcessOf),
                          .findings = ListOf(json, "findings", FindingOf),
                          .files = ListOf(json, "files", FileOf),
                          .coverage = ListOf(json, "coverage", CoverageOf),
                          .devices = ListOf(json, "devices", DeviceOf),
                          .blind_spots = ListOf(json, "blind_spots", BlindSpotOf)};
  for (size_t i = 0; i < report.account.size(); ++i) {
    const Json& row = json["account"][i];
    for (analysis::Device& device : report.devices) {
      if (row.value("device", "") == device.name && row.value("host", "") == device.host)
        device.account.push_back(report.account[i]);
    }
  }
  std::erase_if(report.account, [](const analysis::AccountRow& row) {
    return row.memory == analysis::Memory::kDevice;
  });
  Read(json, "command", report.command);
  Read(json.at("exit"), "code", report.exit.code);
  Read(json.at("exit"), "signal", report.exit.signal);
  return report;
} catch (const std::invalid_argument& unknown) {
  return absl::InvalidArgumentError(
      absl::StrCat("it has the ", unknown.what(), ", which this whoholds does not know"));
} catch (const Json::parse_error& error) {
  return absl::InvalidArgumentError(absl::StrCat("it is not valid JSON at byte ", error.byte));
} catch (const Json::exception& error) {
  const std::string what = error.what();  // "[json.exception.type_error.302] type must be ..."
  return absl::InvalidArgumentError("it is damaged: " + what.substr(what.find(' ') + 1));
}

}  // namespace whoholds::report
