#include "recording/secrets/source_text.h"

#include <algorithm>

#include "recording/secrets/shapes.h"
#include "recording/secrets/source_parts.h"
#include "recording/secrets/values.h"

namespace whoholds::recording {
namespace {

constexpr std::string_view kQuotes = "'\"";
constexpr std::string_view kBlanks = " \t\n";

// As the language spells it: "1_000", "0xff", "1.5f" or "10ULL".
bool IsHarmlessLiteral(std::string literal) {
  constexpr size_t kLongestWithBase = 10;
  std::erase_if(literal, [](char c) { return IsAmong(c, "_'"); });
  literal.resize(literal.find_last_not_of("uUlL") + 1);
  if (literal.size() > 1 && literal[0] == '0' && IsAmong(literal[1], "xXoObB"))
    return literal.size() <= kLongestWithBase;
  const size_t end = std::min(literal.find_first_not_of("0123456789."), literal.size());
  return IsHarmlessNumber(literal.substr(0, end)) && IsPlain(literal.substr(end));
}

}  // namespace

std::optional<Language> LanguageOf(std::string_view path) {
  const size_t dot = path.rfind('.');
  if (dot == path.npos) return std::nullopt;
  const std::string extension = " " + std::string(path.substr(dot + 1)) + " ";
  const auto is_among = [&](std::string_view list) { return list.find(extension) != list.npos; };
  if (is_among(" py pyw ")) return Language::kPython;
  if (is_among(" rs ")) return Language::kRust;
  if (is_among(" c C c++ cc cpp cppm cu cuh cxx go h H h++ hh hip hpp hxx inc inl ipp tcc tpp "))
    return Language::kC;
  return std::nullopt;
}

SourceText::SourceText(std::string_view text, Language language) : line_starts_{0} {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at, 2) == "\r\n") continue;
    text_ += text[at] == '\r' ? '\n' : text[at];
    if (text_.back() == '\n') line_starts_.push_back(text_.size());
  }
  line_starts_.push_back(text_.size() + 1);
  parts_ = FindParts(text_, language);
}

std::string_view SourceText::Line(size_t number) const {
  if (number == 0 || number > line_count()) return "";
  const size_t begin = line_starts_[number - 1];
  return std::string_view(text_).substr(begin, line_starts_[number] - 1 - begin);
}

std::string SourceText::MaskedLine(size_t number, const PathTest& exists) const {
  if (Line(number).empty()) return "";
  const size_t line_end = line_starts_[number] - 1;
  std::string masked;
  for (size_t begin = line_starts_[number - 1], end = begin; begin < line_end; begin = end) {
    while (end < line_end && parts_[end] == parts_[begin]) ++end;
    if (parts_[begin] == Part::kCode) {
      masked += MaskedCode(begin, end);
      continue;
    }
    while (begin < end && IsAmong(text_[begin], kBlanks)) masked += text_[begin++];
    const std::string_view value = std::string_view(text_).substr(begin, end - begin);
    if (value.empty()) continue;
    if (parts_[begin] == Part::kComment) {
      masked += IsPlain(value) ? value : kMask;
    } else if (IsKey(begin, end) && IsHarmlessKey(value)) {
      masked += value;
    } else {
      masked += MaskValue(NameBefore(StartOfLiteral(begin)), value, exists);
    }
  }
  return WithoutLearntSecrets(std::move(masked));
}

size_t SourceText::BackOver(size_t end, std::string_view set) const {
  while (IsAmong(At(end - 1), set)) --end;
  return end;
}

size_t SourceText::StartOfLiteral(size_t contents) const {
  const size_t quote = BackOver(contents, kQuotes);
  return quote == contents ? contents : BackOver(quote, "bfruBFRUL8");
}

// For `name = value`, `name(value`, `"name": value`, `x["name"] = value` and `name: str = value`.
std::string_view SourceText::NameBefore(size_t value) const {
  if (!IsAmong(At(BackOver(value, kBlanks) - 1), "=:(")) return "";
  size_t end = BackOver(value, " \t\n=:(['\"]");
  if (end > 5 && std::string_view(text_).substr(end - 5, 5) == ": str") end -= 5;
  size_t begin = end;
  while (IsInIdentifier(At(begin - 1))) --begin;
  return std::string_view(text_).substr(begin, end - begin);
}

// Whether the string stands as in x["key"] or {"key": x}.
bool SourceText::IsKey(size_t begin, size_t end) const {
  if (!IsAmong(At(begin - 1), kQuotes) || At(end) != At(begin - 1)) return false;
  const size_t before = BackOver(begin - 1, kBlanks) - 1;
  if (At(end + 1) == ':') return IsAmong(At(before), "{,");
  const char container = At(before - 1);
  return At(end + 1) == ']' && At(before) == '[' &&
         (IsInIdentifier(container) || IsAmong(container, ")]"));
}

// Code is kept, but for long numbers.
std::string SourceText::MaskedCode(size_t begin, size_t end) const {
  constexpr size_t kShortestPin = 4;
  std::string masked;
  for (size_t at = begin; begin < end; begin = at) {
    const bool is_number = IsNumeral(text_[begin]);
    const auto goes_on = [&](char c) {
      return IsInIdentifier(c) || (is_number && IsAmong(c, ".'") && IsNumeral(At(at + 1)));
    };
    for (++at; at < end && IsInIdentifier(text_[begin]) && goes_on(text_[at]);) ++at;
    const std::string token = text_.substr(begin, at - begin);
    const bool hides = is_number && (!IsHarmlessLiteral(token) || (token.size() >= kShortestPin &&
                                                                   NamesSecret(NameBefore(begin))));
    masked += hides ? kMask : std::string_view(token);
  }
  return masked;
}

}  // namespace whoholds::recording
