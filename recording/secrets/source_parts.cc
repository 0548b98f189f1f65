#include "recording/secrets/source_parts.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "recording/secrets/shapes.h"

namespace whoholds::recording {
namespace {

using Part = SourceText::Part;

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) { parts_.reserve(text.size()); }

  std::vector<Part> Python() && {
    while (!rest_.empty()) {
      if (open_.empty() || open_.back().kind == Open::kField) {
        PythonCode();
      } else {
        PythonString();
      }
    }
    return std::move(parts_);
  }

  std::vector<Part> Native(bool is_rust) && {
    while (!rest_.empty()) {
      if (rest_.starts_with("//")) {
        Take(2, Part::kCode);
        Take(is_rust ? rest_.find('\n') : FindUnescaped("\n"), Part::kComment);
      } else if (rest_.starts_with("/*")) {
        BlockComment(is_rust);
      } else if (rest_[0] == '`') {
        RawString(1, "`");
      } else if (rest_[0] == '"') {
        Quoted(is_rust ? "\"" : "\"\n");
      } else if (rest_[0] == '\'' && !(is_rust && IsLifetime())) {
        Quoted("'\n");
      } else {
        NativeWord(is_rust);
      }
    }
    return std::move(parts_);
  }

 private:
  // A string, a {field} of a formatted one, or the format after a field's colon.
  struct Open {
    enum Kind : uint8_t { kString, kField, kFormat };
    Kind kind = kString;
    std::string_view quote{};
    bool is_formatted = false;
    int brackets = 0;
  };

  char At(size_t index) const { return index < rest_.size() ? rest_[index] : '\0'; }

  std::string_view Take(size_t size, Part part) {
    const std::string_view taken = rest_.substr(0, size);
    parts_.insert(parts_.end(), taken.size(), part);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  size_t WordSize() const {
    return std::ranges::find_if_not(rest_, IsInIdentifier) - rest_.begin();
  }

  size_t FindUnescaped(std::string_view ends) const {
    size_t at = 0;
    while (at < rest_.size() && !IsAmong(rest_[at], ends)) at += rest_[at] == '\\' ? 2 : 1;
    return at;
  }

  void PythonCode() {
    const std::string_view prefix = Take(WordSize(), Part::kCode);
    const char c = At(0);
    if (c == '"' || c == '\'') {
      const bool is_formatted = prefix.find_first_not_of("rRfFtT") == prefix.npos &&
                                prefix.find_first_of("fFtT") != prefix.npos;
      open_.push_back({.quote = Take(At(1) == c && At(2) == c ? 3 : 1, Part::kCode),
                       .is_formatted = is_formatted});
      return;
    }
    Take(1, Part::kCode);
    if (c == '#') Take(rest_.find('\n'), Part::kComment);
    if (open_.empty()) return;
    Open& field = open_.back();
    field.brackets += IsAmong(c, "([{") ? 1 : IsAmong(c, ")]}") ? -1 : 0;
    if (c == ':' && field.brackets == 0) field = {.kind = Open::kFormat, .is_formatted = true};
    if (field.brackets < 0) open_.pop_back();
  }

  void PythonString() {
    const Open open = open_.back();
    const bool is_format = open.kind == Open::kFormat;
    const std::string_view end = is_format ? "}" : open.quote;
    if (rest_.starts_with(end) || (open.quote.size() == 1 && At(0) == '\n')) {
      Take(end.size(), Part::kCode);
      open_.pop_back();
    } else if (open.is_formatted && At(0) == '{' && (is_format || At(1) != '{')) {
      Take(1, Part::kCode);
      open_.push_back({.kind = Open::kField});
    } else {
      const bool is_pair = At(0) == '\\' ? At(1) != '{' : open.is_formatted && At(0) == '{';
      Take(is_pair ? 2 : 1, Part::kString);
    }
  }

  bool IsLifetime() const { return IsInIdentifier(At(1)) && At(2) != '\''; }

  void Quoted(std::string_view ends) {
    Take(1, Part::kCode);
    Take(FindUnescaped(ends), Part::kString);
    Take(1, Part::kCode);
  }

  void RawString(size_t opening, std::string_view end) {
    Take(opening, Part::kCode);
    Take(rest_.find(end), Part::kString);
    Take(end.size(), Part::kCode);
  }

  void BlockComment(bool nests) {
    Take(2, Part::kCode);
    size_t at = 0;
    for (int depth = 1; at < rest_.size(); ++at) {
      const std::string_view pair = rest_.substr(at, 2);
      const int step = pair == "*/" ? -1 : nests && pair == "/*" ? 1 : 0;
      depth += step;
      if (depth == 0) break;
      at += step != 0 ? 1 : 0;
    }
    Take(at, Part::kComment);
    Take(2, Part::kCode);
  }

  void NativeWord(bool is_rust) {
    constexpr size_t kLongestOpening = 18;
    const std::string_view word = Take(std::max<size_t>(WordSize(), 1), Part::kCode);
    // As in 1'000'000.
    while (IsNumeral(word[0]) && At(0) == '\'' && IsInIdentifier(At(1))) {
      Take(1, Part::kCode);
      Take(WordSize(), Part::kCode);
    }
    if (is_rust && (word == "r" || word == "br" || word == "cr")) {
      const size_t marks = rest_.find_first_not_of('#');
      if (At(marks) == '"') RawString(marks + 1, '"' + std::string(marks, '#'));
    } else if (!is_rust && At(0) == '"' &&
               (word == "R" || word == "LR" || word == "uR" || word == "UR" || word == "u8R")) {
      const size_t bracket = rest_.substr(0, kLongestOpening).find('(');
      if (bracket != rest_.npos)
        RawString(bracket + 1, ')' + std::string(rest_.substr(1, bracket - 1)) + '"');
    }
  }

  std::string_view rest_;
  std::vector<Part> parts_;
  std::vector<Open> open_;
};

}  // namespace

std::vector<Part> FindParts(std::string_view text, Language language) {
  return language == Language::kPython ? Scanner(text).Python()
                                       : Scanner(text).Native(language == Language::kRust);
}

}  // namespace whoholds::recording
