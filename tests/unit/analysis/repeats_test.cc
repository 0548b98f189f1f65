#include "analysis/repeats.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/run/run.h"
#include "tests/unit/analysis/detector_examples.h"

namespace whoholds::analysis::fixture {
namespace {

using testing::Contains;
using testing::Not;

constexpr int64_t kOddWorker = 22;

// Of 40 workers that each hold one block from one line, those whose recordings may go.
std::vector<int64_t> RepeatsAmong(absl::FunctionRef<void(ProcessBuilder&)> vary) {
  RunBuilder run;
  for (uint64_t i = 0; i < 40; ++i) {
    ProcessBuilder& worker = run.AddProcess();
    worker.header.started = MachineTime(i);
    worker.allocation_sites = {{.stack = worker.Line(7), .most_at_once = kLarge}};
    vary(worker);
  }
  std::vector<Recording> recordings = run.Recordings();
  std::vector<int64_t> pids;
  for (const Recording* image : FindRepeats(recordings, [](const Recording&) { return true; }))
    pids.push_back(image->header.pid);
  return pids;
}

void ExpectOnlyTheOddOneToStay(absl::FunctionRef<void(ProcessBuilder&)> make_odd) {
  const std::vector<int64_t> repeats = RepeatsAmong([&](ProcessBuilder& worker) {
    if (worker.header.pid == kOddWorker) make_odd(worker);
  });
  EXPECT_THAT(repeats, Not(Contains(kOddWorker)));
  EXPECT_EQ(repeats.size(), 15);
}

TEST(RepeatsTest, AllButTheFirstAndTheLatestGo) {
  const std::vector<int64_t> repeats = RepeatsAmong([](ProcessBuilder&) {});
  ASSERT_EQ(repeats.size(), 16);
  EXPECT_EQ(repeats.front(), 17);
  EXPECT_EQ(repeats.back(), 32);
}

TEST(RepeatsTest, AWorkerWithAFindingStaysThoughItHeldNoMore) {
  ExpectOnlyTheOddOneToStay([](ProcessBuilder& worker) {
    SnapshotBuilder heap = worker.Snapshot();
    heap.Block(heap.Path({Local("error", "ValueError"), {".tb_frame", "frame", EdgeKind::kFrame}}),
               worker.allocation_sites[0].stack);
  });
}

TEST(RepeatsTest, AWorkerThatHeldMoreStays) {
  ExpectOnlyTheOddOneToStay(
      [](ProcessBuilder& worker) { worker.allocation_sites[0].most_at_once *= 2; });
}

TEST(RepeatsTest, AWorkerThatWasRefusedWorkStays) {
  ExpectOnlyTheOddOneToStay([](ProcessBuilder& worker) {
    worker.Add(recording::EffortRecord{.job = recording::Job::kSearch, .refusals = 1});
  });
}

TEST(RepeatsTest, WorkersThatAddToAFindingStay) {
  EXPECT_THAT(RepeatsAmong([](ProcessBuilder& worker) { AddLoad(worker, worker.Line(8), true); }),
              testing::IsEmpty());
}

TEST(RepeatsTest, AFaultThatEachWorkerRepeatsInTurnNeedsOnlySome) {
  const std::vector<int64_t> repeats = RepeatsAmong([](ProcessBuilder& worker) {
    recording::Overlap& overlap = AddCopy(worker).lasting;
    overlap.begin = ProgramTime(worker.header.pid * 2 * kSecond);
    overlap.end = overlap.begin + kSecond;
  });
  EXPECT_EQ(repeats.size(), 16);
}

}  // namespace
}  // namespace whoholds::analysis::fixture
