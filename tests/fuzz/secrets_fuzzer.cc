// Masking: a secret variable's value is gone wherever it stood, and no word is lost.

#include <array>

#include "absl/strings/str_split.h"
#include "recording/secrets/secrets.h"
#include "recording/secrets/source_text.h"
#include "tests/fuzz/fuzz.h"

namespace whoholds::fuzz {

void Try(std::string_view input) {
  using recording::Language;
  const std::string value = "open sesame";
  const std::string variable = "DB_PASSWORD=" + value;
  const std::string text(input);
  const std::array<const char*, 3> environment = {variable.c_str(), text.c_str(), nullptr};
  recording::LearnSecrets(environment.data());
  const auto exists = [](const std::string& path) { return path.size() % 4 == 0; };

  const std::vector<std::string> command = absl::StrSplit(text, '\0');
  const std::vector<std::string> masked = recording::MaskCommand(command, exists);
  Require(masked.size() == command.size());
  for (const std::string& word : masked) Require(word.find(value) == std::string::npos);
  for (const Language language : {Language::kPython, Language::kC, Language::kRust}) {
    const recording::SourceText source(input, language);
    for (size_t line = 1; line <= source.line_count(); ++line)
      Require(source.MaskedLine(line, exists).find(value) == std::string::npos);
  }
  Require(!recording::IsHarmlessKey(text + value));
  Require(!recording::IsHarmlessThreadName(text + value));
}

}  // namespace whoholds::fuzz
