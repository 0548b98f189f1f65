#include "cli/launch/program.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cli/launch/windows/executable.h"
#include "cli/windows/win32.h"

namespace whoholds::cli {
namespace {

// Not std::filesystem's, which cannot follow the Microsoft Store's links to its programs.
bool IsFile(const std::string& path) {
  const DWORD attributes = GetFileAttributesW(ToWide(path).c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0;
}

// PATHEXT has others, which the shell opens by association.
bool NamesProgram(const std::string& path) {
  return IsBatchFile(path) || absl::EndsWithIgnoreCase(path, ".exe") ||
         absl::EndsWithIgnoreCase(path, ".com");
}

std::vector<std::string> ListIn(const wchar_t* variable) {
  std::string text = ToUtf8(VariableOf(variable));
  std::erase(text, '"');
  return absl::StrSplit(text, ';', absl::SkipEmpty());
}

// Each is empty or ends in a separator.
std::vector<std::string> FoldersFor(const std::string& name) {
  if (name.find_first_of("/\\:") != std::string::npos) return {""};
  std::vector<std::string> folders;
  if (NeedCurrentDirectoryForExePathW(ToWide(name).c_str()) != 0) folders.emplace_back();
  for (const std::string& folder : ListIn(L"PATH"))
    folders.push_back(folder.ends_with('\\') ? folder : folder + "\\");
  return folders;
}

}  // namespace

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  std::vector<std::string> endings = ListIn(L"PATHEXT");
  if (endings.empty()) endings = {".com", ".exe", ".bat", ".cmd"};
  endings.insert(endings.begin(), "");
  std::string document;
  for (const std::string& folder : FoldersFor(name)) {
    for (const std::string& ending : endings) {
      std::string path = folder + name + absl::AsciiStrToLower(ending);
      std::ranges::replace(path, '/', '\\');
      if (!IsFile(path)) continue;
      if (NamesProgram(path)) return path;
      if (document.empty()) document = path;
    }
  }
  if (!document.empty()) {
    return absl::FailedPreconditionError("cannot run " + document +
                                         ": it is no .exe or batch file; name its interpreter too, "
                                         "as in: whoholds run -- python app.py");
  }
  const bool has_folder = name.find_first_of("/\\:") != std::string::npos;
  return absl::NotFoundError("cannot run '" + name + "': " +
                             (has_folder ? "there is no such program" : "not found on PATH"));
}

std::string FindObstacle(const std::string& path) {
  const std::string why = DescribeForeignProgram(path);
  return why.empty() ? "" : path + " is not watched: " + why;
}

}  // namespace whoholds::cli
