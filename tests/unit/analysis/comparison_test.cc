#include "analysis/diff/comparison.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace whoholds::analysis {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

Finding Copy(const std::string& function, int line, const std::string& source,
             const std::string& holder, const std::string& file = "/app/load.py") {
  Finding finding{.kind = Kind::kSecondCopy, .level = Level::kConfirmed, .bytes = 1000};
  finding.sites = {{SiteRole::kCopy, file, line, function, source, {}}};
  if (!holder.empty()) finding.holders = {holder};
  return finding;
}

// "10>20" for a match, "10>" for a fixed finding, ">20" for a new one.
std::vector<std::string> Moves(std::vector<Finding> before, std::vector<Finding> after) {
  const auto line = [](const std::optional<Finding>& side) {
    return side ? std::to_string(side->sites[0].line) : "";
  };
  std::vector<std::string> moves;
  for (const FindingChange& change :
       Compare({.findings = std::move(before)}, {.findings = std::move(after)}).findings) {
    moves.push_back(line(change.before) + ">" + line(change.after));
  }
  return moves;
}

TEST(Comparison, FollowsALineToAnotherCheckoutAndFunction) {
  EXPECT_THAT(Moves({Copy("load", 10, "w = v.clone()", "load() local w")},
                    {Copy("load", 90, "w=v.clone()  # why?", "", "/ci/7/load.py")}),
              ElementsAre("10>90"));
  EXPECT_THAT(Moves({Copy("load", 10, "w = v.clone()", "global table -> ['a']")},
                    {Copy("read", 4, "w = v.clone()", "global table -> ['b']", "/app/io.py")}),
              ElementsAre("10>4"));
}

TEST(Comparison, FollowsAnEditedLineByItsHolder) {
  EXPECT_THAT(Moves({Copy("load", 10, "w = v.clone()", "load() local w")},
                    {Copy("load", 12, "w = view.clone()", "load() local w")}),
              ElementsAre("10>12"));
}

TEST(Comparison, TellsApartTwoCopiesOfOneOriginal) {
  Finding before = Copy("main", 10, "w = saved.clone()", "main() local w");
  Finding after = Copy("main", 14, "ema = deepcopy(saved)", "main() local ema");
  for (Finding* each : {&before, &after}) each->holders.emplace_back("main() local saved");
  EXPECT_THAT(Moves({before}, {after}), ElementsAre(">14", "10>"));
}

TEST(Comparison, WarnsOfARunThatWasCutShort) {
  EXPECT_THAT(Compare({}, {.coverage = {{"recording", false, "the disk was full"}}}).caveats,
              ElementsAre(::testing::HasSubstr("the disk was full")));
}

TEST(Comparison, TellsApartAnotherFaultThatTookTheSameLine) {
  EXPECT_THAT(Moves({Copy("load", 10, "w = v.clone()", "load() local w")},
                    {Copy("load", 10, "b = bytes(raw)", "load() local b")}),
              ElementsAre(">10", "10>"));
}

TEST(Comparison, KeepsLikeLinesInOrderWhenOneMovesOntoTheOther) {
  EXPECT_THAT(Moves({Copy("load", 10, "", ""), Copy("load", 20, "", "")},
                    {Copy("load", 30, "", ""), Copy("load", 20, "", "")}),
              UnorderedElementsAre("10>20", "20>30"));
}

TEST(Comparison, CountsAFindingThatBecameConfirmed) {
  Finding suspected = Copy("load", 10, "w = v.clone()", "");
  const Report after{.findings = {suspected}};
  suspected.level = Level::kSuspected;
  EXPECT_EQ(Compare({.findings = {suspected}}, after).added_bytes, 1000);
  EXPECT_EQ(Compare(after, {.findings = {suspected}}).added_bytes, 0);
}

TEST(Comparison, CountsTheWorkersOfTwoEpochsOnce) {
  const auto run = [](int workers) {
    Report report{.peak = {.private_bytes = 1000 + (uint64_t{100} * workers)}};
    for (const double epoch : {0.0, 10.0}) {
      for (int i = 0; i < workers; ++i) {
        report.processes.push_back({.label = "DataLoader worker " + std::to_string(i),
                                    .timeline = {{epoch, {}}, {epoch + 9, {}}}});
      }
    }
    return report;
  };
  const Comparison comparison = Compare(run(2), run(12));
  ASSERT_EQ(comparison.processes.size(), 1);
  EXPECT_EQ(comparison.processes[0].after->count, 12);
  EXPECT_EQ(comparison.process_cost->label, "DataLoader worker");
  EXPECT_EQ(comparison.process_cost->bytes, 100);
}

}  // namespace
}  // namespace whoholds::analysis
