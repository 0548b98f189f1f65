#include "analysis/run/device_names.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/run/labels.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kShortUuidLength = 12;

struct FirstUser {
  const Recording* image = nullptr;
  int ordinal = 0;
};

}  // namespace

std::string UuidText(const recording::DeviceRecord& device) {
  if (device.uuid == decltype(device.uuid){}) return "";
  std::string text = "GPU";
  for (size_t i = 0; i < device.uuid.size(); ++i) {
    absl::StrAppendFormat(&text, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                          device.uuid[i]);
  }
  return text;
}

std::string DeviceName(const Run& run, const Recording& image, int ordinal) {
  std::map<std::string, FirstUser> users;  // By UUID.
  std::string uuid;
  for (const Recording* each : run.images()) {
    if (each->host != image.host) continue;
    for (const auto& [device, tail] : each->All<recording::DeviceRecord>()) {
      const bool is_asked_for = each == &image && device.device == ordinal;
      // A process may open a GPU and allocate nothing there.
      if ((device.peak_serial == 0 && !is_asked_for) || UuidText(device).empty()) continue;
      users.try_emplace(UuidText(device), FirstUser{each, device.device});
      if (is_asked_for) uuid = UuidText(device);
    }
  }
  if (uuid.empty()) return absl::StrCat("cuda:", ordinal);
  const FirstUser first = users.extract(uuid).mapped();
  std::string name = absl::StrCat("cuda:", first.ordinal);
  std::erase_if(users, [&](const auto& other) { return other.second.ordinal != first.ordinal; });
  if (users.empty()) return name;

  // A rank comes first, since the next run may be given other GPUs.
  const auto ranks = RanksOf(run);
  const auto rank_of = [&](const FirstUser& user) {
    return ranks.contains(user.image) ? std::optional(ranks.at(user.image)) : std::nullopt;
  };
  const auto rank = rank_of(first);
  const auto has_that_rank = [&](const auto& other) { return rank_of(other.second) == rank; };
  if (rank && std::ranges::none_of(users, has_that_rank))
    return absl::StrCat(name, " of rank ", *rank);
  return absl::StrCat(name, " (", uuid.substr(0, kShortUuidLength), ")");
}

}  // namespace whoholds::analysis
