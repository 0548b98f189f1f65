#include "analysis/run/cells.h"

#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "recording/format/privacy_format.h"

namespace whoholds::analysis {
namespace {

std::string FileOfCell(const recording::CellRecord& cell) {
  return absl::StrCat("<cell ", cell.number, ">");
}

}  // namespace

void NameCells(recording::Recording& image) {
  std::map<std::string, std::string, std::less<>> names;
  for (const auto& [cell, tail] : image.All<recording::CellRecord>())
    names.emplace(tail.substr(0, tail.find('\0')), FileOfCell(cell));
  for (auto& [id, code] : image.codes) {
    if (const auto name = names.find(code.file); name != names.end()) code.file = name->second;
  }
}

std::optional<std::string_view> CellOf(std::string_view file) {
  if (!file.starts_with("<cell ") || !file.ends_with('>')) return std::nullopt;
  return file.substr(1, file.size() - 2);
}

std::optional<std::string> LineOfCell(const recording::Recording& image, std::string_view file,
                                      int line) {
  std::optional<std::string> found;
  // The body of a magic comes after the call that IPython makes of its cell, with the same number.
  for (const auto& [cell, tail] : image.All<recording::CellRecord>()) {
    if (FileOfCell(cell) != file) continue;
    const std::vector<std::string> lines =
        absl::StrSplit(std::string(tail.substr(tail.find('\0') + 1)), '\n');
    if (line >= 1 && line <= std::ssize(lines) && !lines[line - 1].empty()) found = lines[line - 1];
  }
  return found;
}

}  // namespace whoholds::analysis
