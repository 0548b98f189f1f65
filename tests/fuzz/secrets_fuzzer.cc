// Masking: a secret variable's value is gone wherever it stood, and no word is lost.

#include <array>

#include "absl/strings/str_split.h"
#include "recording/secrets/secrets.h"
#include "tests/fuzz/fuzz.h"

namespace whoholds::fuzz {

void Try(std::string_view input) {
  const std::string value = "open sesame";
  const std::string variable = "DB_PASSWORD=" + value;
  const std::string text(input);
  const std::array<const char*, 3> environment = {variable.c_str(), text.c_str(), nullptr};
  recording::LearnSecrets(environment.data());

  const std::vector<std::string> command = absl::StrSplit(text, '\0');
  const std::vector<std::string> masked = recording::MaskCommand(command);
  Require(masked.size() == command.size());
  for (const std::string& word : masked) Require(word.find(value) == std::string::npos);
  Require(recording::MaskSourceLine(input).find(value) == std::string::npos);
  Require(recording::HoldsSecret(text + value));
}

}  // namespace whoholds::fuzz
