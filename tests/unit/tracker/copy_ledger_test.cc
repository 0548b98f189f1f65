// When the ledger takes a repeated copy on trust, and when it must compare.

#include "tracker/copies/copy_ledger.h"

#include <algorithm>
#include <deque>
#include <string>

#include "tests/unit/tracker/tracker_fixture.h"

namespace whoholds::tracker {
namespace {

constexpr uint64_t kSize = 4 * kSmallestPage;

// One line that copies a buffer, round after round.
class Rounds {
 public:
  explicit Rounds(Tables& tables) : tables_(tables), ledger_(tables.context) {
    tables.context.can_compare = true;
  }

  // Makes `count` copies that last together, and returns how many were taken to be equal.
  int Run(int count, bool changed) {
    std::ranges::fill(copy_, changed ? 'b' : 'a');
    std::deque<CopyEdge> edges;
    now_ = now_ + kSecond;
    for (int i = 0; i < count; ++i) {
      CopyEdge& edge = edges.emplace_back(
          CopyEdge{.source = &from_, .destination = &to_, .from = {0, kSize}, .to = {0, kSize}});
      edge.since = edge.opened = now_;
      ledger_.Open(edge);
    }
    now_ = now_ + kSecond;
    int equal = 0;
    for (CopyEdge& edge : edges) {
      equal += ledger_.Settle(edge, now_) ? 1 : 0;
      ledger_.Withdraw(edge);
    }
    found_ = edges[0].site->state.lasting.bytes;
    return equal;
  }

  uint64_t found() const { return found_; }

 private:
  Block& Add(const std::string& bytes) {
    return tables_.blocks.Add({.address = Range::At(bytes.data(), kSize).begin, .size = kSize});
  }

  Tables& tables_;
  CopyLedger ledger_;
  std::string original_ = std::string(kSize, 'a');
  std::string copy_ = original_;
  Block& from_ = Add(original_);
  Block& to_ = Add(copy_);
  ProgramTime now_;
  uint64_t found_ = 0;
};

TEST(CopyLedgerTest, TrustsARepeatedCopyOnlyUntilTheNextComparison) {
  WithTables([](Tables& tables) {
    Rounds rounds(tables);
    ASSERT_EQ(rounds.Run(100, false), 100);
    const int trusted = rounds.Run(100, true);
    EXPECT_GT(trusted, 0);
    EXPECT_LT(trusted, 8);
    EXPECT_EQ(rounds.found(), 100 * kSize);
  });
}

TEST(CopyLedgerTest, ComparesWhatCouldEnlargeTheFinding) {
  WithTables([](Tables& tables) {
    Rounds rounds(tables);
    for (int round = 0; round < 100; ++round) ASSERT_EQ(rounds.Run(1, false), 1);
    EXPECT_EQ(rounds.Run(3, true), 0);
    EXPECT_EQ(rounds.found(), kSize);
  });
}

TEST(CopyLedgerTest, TrustsNothingUnderVerifyFull) {
  WithTables([](Tables& tables) {
    tables.context.options.verify = recording::Verify::kFull;
    Rounds rounds(tables);
    ASSERT_EQ(rounds.Run(100, false), 100);
    EXPECT_EQ(rounds.Run(100, true), 0);
  });
}

}  // namespace
}  // namespace whoholds::tracker
