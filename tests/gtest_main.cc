// GoogleTest's main, except that a skipped or disabled test fails. These tests need nothing of the
// machine, so they have no reason to skip; tests/needs.py lists those that the others may have.

#include <gtest/gtest.h>

namespace {

class NoSkips : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped()) ADD_FAILURE() << "A unit test may not be skipped.";
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // The last listener hears of a test's end first, so the printer sees the failure.
  testing::UnitTest::GetInstance()->listeners().Append(new NoSkips);
  const int status = RUN_ALL_TESTS();
  return testing::UnitTest::GetInstance()->reportable_disabled_test_count() > 0 ? 1 : status;
}
