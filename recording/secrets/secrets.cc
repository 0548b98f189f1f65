#include "recording/secrets/secrets.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

namespace whoholds::recording {
namespace {

using namespace std::string_view_literals;

constexpr size_t kShortestValue = 8;  // A shorter one would be found by chance.
constexpr std::string_view kMask = "***";
constexpr std::string_view kQuotes = "'\"";

// A pointer, so that it has no constructor, and hooks can use it after every destructor.
std::vector<std::string>* known_values = nullptr;

bool IsLower(char c) { return c >= 'a' && c <= 'z'; }
bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsAlnum(char c) { return IsLower(c) || IsUpper(c) || IsDigit(c); }
bool IsInName(char c) { return IsAlnum(c) || c == '_' || c == '-'; }
bool IsAmong(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

// "--api-key" and "API_KEY" both give "apikey".
std::string EndOfName(std::string_view name) {
  constexpr size_t kEnough = 24;
  std::string end;
  for (const char c : name.substr(name.size() - std::min(name.size(), kEnough))) {
    if (IsAlnum(c)) end += IsUpper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return end;
}

bool NamesSecret(std::string_view name) {
  constexpr std::array kEndings = {"token"sv,      "secret"sv,        "password"sv, "passwd"sv,
                                   "passphrase"sv, "authorization"sv, "apikey"sv,   "accesskey"sv,
                                   "secretkey"sv,  "privatekey"sv,    "authkey"sv,  "cookie"sv};
  constexpr std::array kOfTokenizers = {"padtoken"sv, "bostoken"sv, "eostoken"sv, "unktoken"sv,
                                        "septoken"sv, "clstoken"sv, "masktoken"sv};
  const std::string end = EndOfName(name);
  return std::ranges::any_of(kEndings,
                             [&](std::string_view each) { return end.ends_with(each); }) &&
         std::ranges::find(kOfTokenizers, end) == kOfTokenizers.end();
}

// The lower-case letters that could be parts of words: three or more, and easy to say.
size_t LettersInWords(std::string_view run) {
  size_t total = 0;
  for (size_t at = 0; at < run.size(); ++at) {
    const size_t begin = at;
    size_t vowels = 0;
    for (; at < run.size() && IsLower(run[at]); ++at) vowels += IsAmong(run[at], "aeiouy") ? 1 : 0;
    if (at - begin >= 3 && 5 * vowels >= at - begin) total += at - begin;
  }
  return total;
}

// True of nearly all tokens, UUIDs and digests, and false of "Wav2Vec2ForPreTraining".
bool LooksRandom(std::string_view run) {
  if (run.size() < 16) return false;
  size_t flips = 0;
  size_t piece = 1;
  size_t longest_piece = 0;
  for (size_t i = 1; i < run.size(); ++i) {
    const char last = run[i - 1];
    const char next = run[i];
    piece = IsAlnum(next) ? piece + 1 : 0;
    longest_piece = std::max(longest_piece, piece);
    if (!IsAlnum(last) || !IsAlnum(next)) continue;
    flips += IsDigit(last) != IsDigit(next) || (IsLower(last) && IsUpper(next)) ? 1 : 0;
  }
  return longest_piece >= 12 && flips >= 4 && 2 * LettersInWords(run) < run.size();
}

enum class Syntax : bool { kCommand, kSource };

// Finds the secrets in a line of source, or in the words of a command with a NUL between them.
class Finder {
 public:
  Finder(std::string_view text, Syntax syntax)
      : text_(text), syntax_(syntax), hidden_(text.size()), in_literal_(text.size() + 1) {
    if (syntax == Syntax::kSource) FindLiterals();
    FindKnownValues();
    FindUrlPasswords();
    for (size_t at = 0; at < text_.size(); ++at) {
      const size_t begin = at;
      while (at < text_.size() && IsInName(text_[at])) ++at;
      const std::string_view run = text_.substr(begin, at - begin);
      if (LooksRandom(run) && MayBeValue(begin, at)) Hide(begin, at);
      if (NamesSecret(run)) at = std::max(at, HideValueOf(begin, at));
    }
  }

  std::string Masked() const {
    std::string masked;
    for (size_t i = 0; i < text_.size(); ++i) {
      if (!hidden_[i]) {
        masked += text_[i];
      } else if (i == 0 || !hidden_[i - 1]) {
        masked += kMask;
      }
    }
    return masked;
  }

 private:
  char At(size_t index) const { return index < text_.size() ? text_[index] : '\0'; }
  char Before(size_t index) const { return index > 0 ? text_[index - 1] : '\0'; }
  size_t Until(std::string_view ends, size_t from) const {
    return std::min(text_.find_first_of(ends, from), text_.size());
  }
  void Hide(size_t begin, size_t end) {
    std::fill(hidden_.begin() + begin, hidden_.begin() + end, true);
  }

  void FindLiterals() {
    char quote = '\0';
    for (size_t at = 0; at < text_.size(); ++at) {
      if (quote == '\0') {
        quote = IsAmong(text_[at], kQuotes) ? text_[at] : '\0';
      } else if (text_[at] == quote && Before(at) != '\\') {
        quote = '\0';
      } else {
        in_literal_[at] = true;
      }
    }
  }

  // Past a type annotation, and the letters that a literal may begin with.
  size_t StartOfLiteral(size_t at, bool may_be_annotation) const {
    size_t next = at;
    while (may_be_annotation && (IsInName(At(next)) || IsAmong(At(next), " .[]|"))) ++next;
    if (At(next) == '=') {
      for (at = next + 1; At(at) == ' ';) ++at;
    }
    for (next = at; next < at + 2 && IsAmong(At(next), "bfruBFRU");) ++next;
    return IsAmong(At(next), kQuotes) ? next : at;
  }

  void FindKnownValues() {
    if (known_values == nullptr) return;
    for (const std::string& value : *known_values) {
      for (size_t at = 0; (at = text_.find(value, at)) != text_.npos; at += value.size())
        Hide(at, at + value.size());
    }
  }

  // A user's name alone is often a token too.
  void FindUrlPasswords() {
    for (size_t at = 0; (at = text_.find("://", at)) != text_.npos;) {
      at += 3;
      const std::string_view authority = text_.substr(at, Until("/ '\"\0"sv, at) - at);
      const size_t end = authority.rfind('@');
      const size_t colon = authority.find(':');
      if (end != authority.npos) Hide(at + (colon < end ? colon + 1 : 0), at + end);
    }
  }

  // Paths are kept, and source has a secret only in a string.
  bool MayBeValue(size_t begin, size_t end) const {
    if (syntax_ == Syntax::kSource && IsAmong(Before(begin), kQuotes)) return true;
    if (syntax_ == Syntax::kSource && !in_literal_[begin]) return false;
    return Before(begin) != '/' && At(end) != '/';
  }

  // For "--name value", "NAME=value", "Name: value" and "'name': 'value'". Returns where it ends.
  size_t HideValueOf(size_t begin, size_t end) {
    size_t at = end + (IsAmong(At(end), kQuotes) ? 1 : 0);
    if (at > end && At(at) == ']') ++at;
    while (At(at) == ' ') ++at;
    const char link = At(at);
    const bool is_option = text_[begin] == '-';
    if (link == '=' || link == ':') {
      for (++at; At(at) == ' ';) ++at;
    } else if (is_option && (link == '\0' || at > end)) {
      at += link == '\0' ? 1 : 0;
      if (At(at) == '-') return end;
    } else {
      return end;
    }
    const bool is_code = syntax_ == Syntax::kSource && !in_literal_[end];
    if (is_code) at = StartOfLiteral(at, link == ':');
    if (at >= text_.size() || (in_literal_[end] && !in_literal_[at])) return end;
    const std::array<char, 2> quote = {At(at), '\0'};
    std::string_view ends = link == ':' ? "'\",}\0"sv : " \n'\"&;),\0"sv;
    // A script's first assignment is not the whole word, as an option's value is.
    const bool starts_script =
        link == '=' && !is_option && text_.substr(0, begin).ends_with("\0-c\0"sv);
    if (Before(begin) == '\0' && syntax_ == Syntax::kCommand && !starts_script) {
      ends = "\0"sv;
    } else if (IsAmong(quote[0], kQuotes)) {
      ends = {quote.data(), quote.size()};
      ++at;
    } else if (is_code) {
      return end;
    }
    end = Until(ends, at);
    Hide(at, end);
    return end;
  }

  std::string_view text_;
  Syntax syntax_;
  std::vector<bool> hidden_;
  std::vector<bool> in_literal_;  // Between the quotes of a string in source.
};

}  // namespace

void LearnSecrets(const char* const* environment) {
  delete std::exchange(known_values, nullptr);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const size_t equals = entry.find('=');
    if (equals == entry.npos || entry.size() - equals <= kShortestValue) continue;
    const std::string_view name = entry.substr(0, equals);
    if (!NamesSecret(name) && !name.ends_with("_KEY") && !name.ends_with("_PASS") &&
        !name.ends_with("_PWD")) {
      continue;
    }
    if (known_values == nullptr) known_values = new std::vector<std::string>;
    known_values->emplace_back(entry.substr(equals + 1));
  }
}

bool HoldsSecret(std::string_view text) {
  return text.size() >= kShortestValue && Finder(text, Syntax::kCommand).Masked() != text;
}

std::vector<std::string> MaskCommand(std::vector<std::string> command) {
  std::string joined;
  for (const std::string& word : command) joined.append(word.c_str()).push_back('\0');
  const std::string masked = Finder(joined, Syntax::kCommand).Masked();
  size_t at = 0;
  for (std::string& word : command) {
    word = masked.c_str() + at;
    at += word.size() + 1;
  }
  return command;
}

std::string MaskSourceLine(std::string_view line) { return Finder(line, Syntax::kSource).Masked(); }

}  // namespace whoholds::recording
