#include "analysis/suppressions.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace whoholds::analysis {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

bool Suppresses(const std::string& text) {
  Site site;
  site.file = "/app/src/my loader[2].py";
  site.line = 47;
  site.function = "Model::Load";
  std::vector<Finding> findings(1);
  findings[0].kind = Kind::kSecondCopy;
  findings[0].sites = {site};
  findings[0].files = {"/data/run#3/model.safetensors"};
  const size_t removed = Suppress(ParseSuppressions(text).value(), findings);
  EXPECT_EQ(findings.size(), 1 - removed);
  return removed == 1;
}

std::string FaultIn(const std::string& text) {
  return std::string(ParseSuppressions(text).status().message());
}

TEST(Suppressions, MatchAFileALineAFunctionOrADataFile) {
  for (const char* rule :
       {"second_copy:my loader[2].py", "second_copy:src/my*.py", "second_copy:./src/*.py:47",
        "second_copy:/app/*", "second_copy:Model::Load", "second_copy:Model::*", "*:*.safetensors",
        "second_copy:run#3/model.safetensors", "*:*"}) {
    EXPECT_TRUE(Suppresses(rule)) << rule;
  }
}

TEST(Suppressions, MatchNothingElse) {
  for (const char* rule : {"", "# *:*", "cycle:*", "second_copy:*.py:4", "second_copy:loader[2].py",
                           "second_copy:Load", "second_copy:model", "second_copy:/src/*"}) {
    EXPECT_FALSE(Suppresses(rule)) << rule;
  }
}

TEST(Suppressions, ForgiveEditorsAndTypists) {
  for (const char* text : {"\xEF\xBB\xBFsecond_copy:*.py\r\n", "cycle:x\rsecond_copy:*.py\r",
                           "\n \t\n Second Copy : *.py \n", "second-copy:*.py  # known",
                           "second_copy: \"my loader[2].py\"", "second_copy:\xC2\xA0*.py"}) {
    EXPECT_TRUE(Suppresses(text)) << text;
  }
}

TEST(Suppressions, NameABadLineByItsNumber) {
  EXPECT_THAT(FaultIn("# known\r\n\r\nloader.py\r\n"),
              StartsWith("line 3: 'loader.py' has no colon"));
  EXPECT_THAT(FaultIn("cycle:a\nloader.py:47"),
              StartsWith("line 2: 'loader.py:47' does not start"));
  EXPECT_THAT(FaultIn("cycle:  # all"), StartsWith("line 1: 'cycle:' has no pattern"));
  EXPECT_THAT(FaultIn(std::string("\xFF\xFE*\0:\0*\0", 8)), HasSubstr("UTF-16"));
}

}  // namespace
}  // namespace whoholds::analysis
