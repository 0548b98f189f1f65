// A source file, divided into code, strings and comments, so that any line of it can be masked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/secrets/secrets.h"

namespace whoholds::recording {

enum class Language : uint8_t { kPython, kC, kRust };  // kC has C++, CUDA and Go too.

// Nothing for a file whose strings we could not tell from its code.
std::optional<Language> LanguageOf(std::string_view path);

class SourceText {
 public:
  enum class Part : uint8_t { kCode, kString, kComment };  // Quotes and "#" count as code.

  SourceText(std::string_view text, Language language);

  // Lines are numbered from 1, and one that does not exist is empty.
  size_t line_count() const { return line_starts_.size() - 1; }
  std::string_view Line(size_t number) const;
  std::string MaskedLine(size_t number, const PathTest& exists) const;

 private:
  // The character at an index that may have run off either end.
  char At(size_t index) const { return index < text_.size() ? text_[index] : '\0'; }
  size_t BackOver(size_t end, std::string_view set) const;
  size_t StartOfLiteral(size_t contents) const;
  std::string_view NameBefore(size_t value) const;
  bool IsKey(size_t begin, size_t end) const;
  std::string MaskedCode(size_t begin, size_t end) const;

  std::string text_;
  std::vector<Part> parts_;  // Of each character.
  std::vector<size_t> line_starts_;
};

}  // namespace whoholds::recording
