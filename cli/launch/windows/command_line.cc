#include "cli/launch/windows/command_line.h"

#include <cstdlib>
#include <string_view>
#include <vector>

#include "cli/windows/win32.h"

namespace whoholds::cli {
namespace {

std::wstring Quote(const std::wstring& word) {
  if (!word.empty() && word.find_first_of(L" \t\n\v\"") == std::wstring::npos) return word;
  std::wstring quoted = L"\"";
  size_t backslashes = 0;
  for (const wchar_t letter : word) {
    // Backslashes are escapes only before a quote.
    if (letter == L'"') quoted.append(backslashes + 1, L'\\');
    backslashes = letter == L'\\' ? backslashes + 1 : 0;
    quoted += letter;
  }
  return quoted.append(backslashes, L'\\') + L'"';
}

std::vector<size_t> StartsOfWords(std::wstring_view line) {
  std::vector<size_t> starts;
  bool in_word = false;
  bool in_quotes = false;
  bool escaped = false;
  for (size_t i = 0; i < line.size(); ++i) {
    const bool is_gap = !in_quotes && (line[i] == L' ' || line[i] == L'\t');
    if (!is_gap && !in_word) starts.push_back(i);
    in_word = !is_gap;
    if (line[i] == L'"' && !escaped) in_quotes = !in_quotes;
    // The first word is a path, which has no escapes.
    escaped = line[i] == L'\\' && !escaped && starts.size() > 1;
  }
  return starts;
}

}  // namespace

std::wstring JoinWords(std::span<const std::string> words) {
  std::wstring line;
  for (const std::string& word : words) line += (line.empty() ? L"" : L" ") + Quote(ToWide(word));
  return line;
}

// Counted from the front: C runtimes differ on "" inside quotes, which the program's words may
// have.
std::wstring OwnLastWords(size_t count) {
  const std::wstring line = GetCommandLineW();
  const std::vector<size_t> starts = StartsOfWords(line);
  const size_t skipped = static_cast<size_t>(__argc) - count;
  return skipped < starts.size() ? line.substr(starts[skipped]) : L"";
}

}  // namespace whoholds::cli
