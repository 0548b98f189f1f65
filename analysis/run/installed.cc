#include "analysis/run/installed.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "analysis/run/paths.h"

namespace whoholds::analysis {
namespace {

constexpr std::string_view kMetadataSuffix = ".dist-info";

std::string TopName(std::string_view relative) {
  return std::string(relative.substr(0, relative.find_first_of("./,")));
}

// Each line of a RECORD begins with the path of a file that was installed. A project that is
// installed for editing has only a link there, so its code stays the user's.
void AddRecorded(const std::filesystem::path& folder, std::set<std::string>& names) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::filesystem::path record = entry->path() / "RECORD";
    std::error_code ignored;
    if (entry->path().extension() != kMetadataSuffix ||
        !std::filesystem::is_regular_file(record, ignored))
      continue;
    std::ifstream lines(record);
    for (std::string line; std::getline(lines, line);) names.insert(TopName(line));
  }
}

// An archive's RECORDs are compressed, but the list of its files at its end is not. That has the
// names of the distributions, which are mostly those of their packages.
void AddArchived(const std::filesystem::path& archive, std::set<std::string>& names) {
  constexpr uint64_t kLongestList = uint64_t{32} << 20;
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(archive, error);
  std::string list(error ? 0 : std::min(size, kLongestList), '\0');
  std::ifstream(archive, std::ios::binary)
      .seekg(-static_cast<std::streamoff>(list.size()), std::ios::end)
      .read(list.data(), static_cast<std::streamsize>(list.size()));
  // In a file's own header, its name comes after the length of a field, whose upper byte is zero.
  for (size_t at = 0; (at = list.find(".dist-info/RECORD", at + 1)) != std::string::npos;) {
    const size_t begin = list.rfind('\0', at) + 1;
    const size_t version = list.find('-', begin);
    if (version < at) names.insert(absl::AsciiStrToLower(list.substr(begin, version - begin)));
  }
}

}  // namespace

const std::set<std::string>& InstalledPackages::NamesIn(const std::string& folder) const {
  const auto [entry, is_new] = names_.try_emplace(folder);
  if (!is_new) return entry->second;
  std::error_code ignored;
  const std::filesystem::path path = PathOf(folder);
  if (std::filesystem::is_regular_file(path, ignored)) {
    AddArchived(path, entry->second);
  } else {
    AddRecorded(path, entry->second);
  }
  return entry->second;
}

std::string InstalledPackages::PackageOf(std::string_view path) const {
  for (size_t slash = path.rfind('/'); slash != std::string_view::npos && slash > 0;
       slash = path.rfind('/', slash - 1)) {
    std::string name = TopName(path.substr(slash + 1));
    const std::set<std::string>& names = NamesIn(std::string(path.substr(0, slash)));
    if (!name.empty() && names.contains(name)) return name;
  }
  return "";
}

}  // namespace whoholds::analysis
