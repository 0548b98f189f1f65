// Suppressions: a file reads the same however an editor saved it, and an error names its line.

#include "absl/strings/str_replace.h"
#include "analysis/suppressions.h"
#include "tests/fuzz/fuzz.h"

namespace whoholds::fuzz {

void Try(std::string_view input) {
  const auto rules = analysis::ParseSuppressions(input);
  if (!rules.ok()) {
    const std::string message(rules.status().message());
    Require(message.starts_with("line ") || input.find('\0') != std::string_view::npos);
    return;
  }
  const auto again = analysis::ParseSuppressions(
      "\xEF\xBB\xBF\r\n" + absl::StrReplaceAll(std::string(input), {{"\n", " \t\r\n\r\n  "}}));
  Require(again.ok() && again->size() == rules->size());
  for (size_t i = 0; i < rules->size(); ++i)
    Require((*again)[i].kind == (*rules)[i].kind && (*again)[i].pattern == (*rules)[i].pattern);

  std::vector<analysis::Finding> findings = {
      {.kind = analysis::Kind::kSecondCopy,
       .sites = {{.file = "/app/src/loader[2].py", .line = 47, .function = "Model::Load"}},
       .files = {std::string(200, 'a') + "/model.safetensors"}}};
  const size_t removed = analysis::Suppress(*rules, findings);
  Require(removed + findings.size() == 1);
}

}  // namespace whoholds::fuzz
