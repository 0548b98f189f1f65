#include "tests/unit/analysis/detector_examples.h"

namespace whoholds::analysis::fixture {
namespace {

constexpr uint64_t kSteps = 16;

struct Growth {
  Sort sort = Sort::kBlocks;
  uint64_t full_at = kSteps;  // The step from which it grows no more.
  uint64_t work = kLarge;     // Allocated in each step.
  uint64_t turns = 1;
  uint64_t loops_until = kSteps;
  uint64_t busy_until = 0;  // The step.
  uint64_t bytes = kLarge;
  uint64_t dips_at = 0;  // The step in which it has a quarter less.
  bool outlives_teardown = false;
  Detail detail = Detail::kNone;
};

void AddCourse(ProcessBuilder& process, StackId stack, const Growth& growth) {
  recording::CourseRecord course;
  recording::ShareCourseRecord share{.sort = growth.sort, .detail = growth.detail, .stack = stack};
  for (uint64_t step = 0; step <= kSteps + 1; ++step) {
    course.points[step] = {ProgramTime(1 + ((kEnd - 1) * step / kSteps)), growth.work * step,
                           growth.turns * std::min(step, growth.loops_until),
                           policy::kSecond * std::min(step, growth.busy_until)};
    share.kibibytes[step] = growth.bytes / kKiB * std::min(step, growth.full_at) / growth.full_at;
  }
  share.kibibytes[growth.dips_at] -= share.kibibytes[growth.dips_at] / 4;
  if (!growth.outlives_teardown) share.kibibytes[kSteps + 1] = 0;
  process.header.teardown = ProgramTime(kEnd);
  process.Add(course);
  process.Add(share);
}

StackId AddBlocks(ProcessBuilder& process, const std::vector<Step>& container, StackId stack) {
  SnapshotBuilder heap = process.Snapshot();
  const uint32_t holder = heap.Path(container);
  for (uint64_t i = 0; i < kSteps; ++i)
    heap.Block(heap.Path({{"[0]", "bytes"}}, holder), stack, kLarge / kSteps);
  return stack;
}

void AddList(RunBuilder& run, const Growth& growth,
             const std::vector<recording::Code>& library = {}) {
  ProcessBuilder& process = run.AddProcess();
  AddCourse(process, AddBlocks(process, {Local("log", "list")}, process.Line(7, library)), growth);
}

void AddObjects(RunBuilder& run, const Growth& growth) {
  ProcessBuilder& process = run.AddProcess();
  AddCourse(process, process.Line(7), growth);
  process.Add(
      recording::CountedGroupRecord{
          {.time = MachineTime(kEnd / 2), .objects = 1000, .bytes = kLarge / 2}},
      "global log -> list");
}

// Objects are counted only in the first eighth of their growth. The list then has `held` of them.
void AddObjectsCountedEarly(RunBuilder& run, uint64_t held) {
  ProcessBuilder& process = run.AddProcess();
  AddCourse(process, process.Line(7), {.sort = Sort::kObjects, .turns = 0, .bytes = 8 * kLarge});
  for (const uint64_t half : {1, 2}) {
    process.Add(
        recording::CountedGroupRecord{
            {.time = MachineTime(kEnd / 16 * half), .objects = 1000, .bytes = held / 2 * half}},
        "global log -> list");
  }
}

void AddUnheld(RunBuilder& run, const Growth& growth) {
  ProcessBuilder& process = run.AddProcess();
  AddCourse(process, process.Line(7), growth);
}

// The variable was made at line 5, and the peak is reached at `line`.
void AddDeadVariable(RunBuilder& run, uint32_t last_use, uint32_t line) {
  ProcessBuilder& process = run.AddProcess();
  SnapshotBuilder heap = process.Snapshot();
  heap.Block(heap.Path({Local("raw", "bytes")}), process.Line(5));
  process.Add(
      recording::DeadVariableRecord{
          .snapshot = 1, .line = 9, .last_use = last_use, .dead_from = last_use + 1},
      std::string("main") + '\0' + process.script);
  process.Add(recording::TalliesRecord{
      .at_peak = {.serial = 1, .last_block = recording::BlockId{2}, .stack = process.Line(line)}});
}

constexpr uint64_t kMuchFreed = policy::kLeastUnreleased * kMinFinding;

void AddFreed(RunBuilder& run, bool faulty, Detail allocator) {
  ProcessBuilder& process = run.AddProcess();
  AddFreedPages(process, process.Line(7), allocator, kMuchFreed - (faulty ? 0 : kKiB));
}

struct Arena {
  const char* call = "run";
  uint64_t changed = kSecond;  // When its windows last did.
  bool has_later_calls = true;
  uint64_t results = 0;
};

void AddArena(RunBuilder& run, const Arena& arena) {
  ProcessBuilder& process = run.AddProcess();
  const StackId stack = process.Line(7, {{arena.call, "/env/site-packages/runtime/session.py"}});
  recording::ArenaRecord record{
      .block = recording::BlockId{1},
      .size = kMuchFreed,
      .stack = stack,
      .checked = ProgramTime(kEnd),
      .rewritten = ProgramTime(arena.has_later_calls ? kEnd : kSecond + 1)};
  record.changed.fill(ProgramTime(arena.changed));
  process.Add(record);
  SnapshotBuilder heap = process.Snapshot(kEnd - 1);
  if (arena.results == 0) return;
  heap.Block(heap.Path({{"main() local out", "ndarray", EdgeKind::kUserRoot, arena.results}}),
             stack, arena.results);
}

}  // namespace

void AddBacklog(ProcessBuilder& process, const std::vector<std::string>& variables, uint64_t bytes,
                uint64_t steps_of_fall) {
  const StackId stack = process.Line(7);
  SnapshotBuilder heap = process.Snapshot(kEnd / 4);
  std::vector<uint32_t> queues;
  queues.reserve(variables.size());
  for (const std::string& variable : variables)
    queues.push_back(heap.Path({{variable, "deque", EdgeKind::kUserRoot}}));
  recording::CourseRecord course;
  recording::ShareCourseRecord share{.sort = Sort::kBlocks, .stack = stack};
  for (uint64_t step = 0; step <= kSteps; ++step) {
    heap.Block(heap.Path({{"[0]", "bytes"}}, queues[step % queues.size()]), stack, bytes / kSteps);
    course.points[step] = {ProgramTime(1 + ((kEnd - 1) * step / kSteps)), bytes * step};
    share.kibibytes[step] =
        step <= kSteps / 2
            ? bytes / kKiB * step / (kSteps / 2)
            : bytes / kKiB * SaturatingSub((kSteps / 2) + steps_of_fall, step) / steps_of_fall;
  }
  process.Add(course);
  process.Add(share);
}

void AddFreedPages(ProcessBuilder& process, StackId stack, Detail allocator, uint64_t bytes) {
  AddCourse(process, {}, {.sort = Sort::kFreed, .full_at = 1, .bytes = bytes, .detail = allocator});
  process.Add(recording::TalliesRecord{.at_peak = {.serial = 1}});
  process.Add(recording::ShareRecord{
      .sort = Sort::kFreed, .detail = allocator, .stack = stack, .at_peak = {1, bytes}});
}

void AddPile(ProcessBuilder& process, const std::vector<Step>& container) {
  AddCourse(process, AddBlocks(process, container, process.Line(7)), {});
}

std::vector<Example> GrowthExamples() {
  using enum Cause;
  using enum Level;
  return {
      {"NoBoundIsReached", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) { AddList(run, {.full_at = faulty ? 12U : 8U}); }},
      {"ItDoesNotWander", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddList(run, {.full_at = 11, .dips_at = faulty ? 0U : 13U});
       }},
      {"ItIsAByProduct", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddObjects(run, {.sort = Sort::kObjects, .full_at = 11, .work = faulty ? kLarge : 1});
       }},
      {"NoReaderMadeIt", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddList(run, {}, {{faulty ? "resize" : "read_csv", "/env/site-packages/tables/io.py"}});
       }},
      {"ItIsNoResultInTheMaking", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddPile(run.AddProcess(), {{faulty ? "main() local rows" : "encode() local rows", "list",
                                     EdgeKind::kUserRoot}});
       }},
      {"BufferGrowsInManySteps", kGrowingBuffer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         const StackId stack = process.Line(7);
         SnapshotBuilder heap = process.Snapshot(kEnd / 8);
         heap.Block(heap.Path({Local("history", "bytes")}), stack);
         process.allocation_sites = {{.stack = stack,
                                      .total_blocks = kSteps,
                                      .total_bytes = 8 * kLarge,
                                      .most_at_once = kLarge}};
         AddCourse(process, stack, {.full_at = faulty ? kSteps : 5});
       }},
      {"ItsSizeWasNotChosenBefore", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         const StackId stack = AddBlocks(process, {Local("log", "list")}, process.Line(7));
         process.allocation_sites = {{.stack = stack, .total_blocks = faulty ? kSteps : 1}};
         AddCourse(process, stack, {});
       }},
      {"ItWasNeverAllGone", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         const StackId stack = AddBlocks(process, {Local("log", "list")}, process.Line(7));
         process.allocation_sites = {{.stack = stack,
                                      .total_blocks = 2 * kSteps,
                                      .fresh_starts = kSteps,
                                      .last_fresh_start = ProgramTime(faulty ? 1 : kEnd - 1)}};
         AddCourse(process, stack, {});
       }},
      {"ItHeldTheGrowthUntilTheLastCount", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddObjectsCountedEarly(run, faulty ? kLarge : kLarge / 4);
       },
       8 * kLarge},
      {"AnotherThreadCanWorkItOff", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddBacklog(run.AddProcess(),
                    {faulty ? "main() local jobs" : "thread 'reader' main() local jobs"});
       }},
      {"ItsFallWasSeenAtSeveralLevels", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddBacklog(run.AddProcess(), {"global jobs"}, kLarge, faulty ? 4 : 2);
       }},
      {"BacklogIsInOnePlace", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         std::vector<std::string> variables = {"global a", "global b", "global c"};
         variables.resize(faulty ? 1 : 3);
         AddBacklog(run.AddProcess(), variables);
       }},
      {"NoForwardPassRenewsThem", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         const StackId stack =
             process.Line(7, {{faulty ? "hook" : "forward", "/app/model.py"},
                              {"_call_impl", "/env/site-packages/torch/nn/modules/module.py"},
                              {"forward", "/app/model.py"}});
         AddCourse(process, AddBlocks(process, {Local("past", "list")}, stack), {});
         for (HeldBlock& block : process.snapshots.back().blocks)
           block.born = process.snapshots.back().record.time;
       }},
      {"LoopWentOnWhileItGrew", kGrowingUnheld, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddUnheld(run, {.sort = Sort::kPool,
                         .turns = policy::kFewestTurns,
                         .loops_until = faulty ? kSteps : kSteps / 3,
                         .bytes = kMuchFreed});
       },
       kMuchFreed},
      {"UsersLoopMadeIt", kGrowingUnheld, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddUnheld(run, {.sort = Sort::kPool, .turns = faulty ? 1U : 0U, .bytes = kMuchFreed});
       },
       kMuchFreed},
      {"PoolIsLargerThanAnyKeeps", kGrowingUnheld, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddUnheld(run, {.sort = Sort::kPool, .bytes = faulty ? kMuchFreed : kMuchFreed - kMiB});
       },
       kMuchFreed},
      {"NoWorkFollowsTheObjects", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddObjects(run,
                    {.sort = Sort::kObjects, .full_at = 11, .busy_until = faulty ? 11 : kSteps});
       }},
      {"OnlyFreeingFollowsTheObjects", kGrowingContainer, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         // It grows for as long as it then takes to free, or half as long as what follows.
         constexpr uint64_t kLength = kLarge / kMiB * policy::kTimeToFreeMiBOfObjects;
         recording::CourseRecord course;
         recording::ShareCourseRecord share{.sort = Sort::kObjects, .stack = process.Line(7)};
         for (uint64_t step = 0; step <= kSteps; ++step) {
           const uint64_t time = 1 + (kLength * step / kSteps);
           course.points[step] = {ProgramTime(time), kLarge / kSteps * step, 0, time};
           share.kibibytes[step] = kLarge / kKiB * step / kSteps;
         }
         const uint64_t end = (faulty ? 2 : 3) * kLength;
         course.points[kSteps + 1] = {process.header.teardown = ProgramTime(end), kLarge, 0, end};
         process.Add(course);
         process.Add(share);
         process.Add(
             recording::CountedGroupRecord{
                 {.time = MachineTime(kLength / 2), .objects = 1000, .bytes = kLarge / 2}},
             "global log -> list");
       }},
      {"ItOutlivesTheTeardown", kGrowingLoss, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddUnheld(run, {.sort = Sort::kSmallBlocks, .turns = 0, .outlives_teardown = faulty});
       }},
      {"PeakComesAfterTheLastUse", kDeadVariable, kSuspected,
       [](RunBuilder& run, bool faulty) { AddDeadVariable(run, 7, faulty ? 9 : 7); }},
      {"PeakComesInTheNextRound", kLastRound, kSuspected,
       [](RunBuilder& run, bool faulty) { AddDeadVariable(run, 11, faulty ? 9 : 10); }},
      {"MuchStaysInTheHeap", kFreedInHeap, kSuspected,
       [](RunBuilder& run, bool faulty) { AddFreed(run, faulty, Detail::kGlibc); }, kMuchFreed},
      {"MuchStaysInArenas", kSparseArenas, kSuspected,
       [](RunBuilder& run, bool faulty) { AddFreed(run, faulty, Detail::kPymalloc); }, kMuchFreed},
      {"HeapHadTheWorkToSettle", kFreedInHeap, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         process.Add(recording::TalliesRecord{.at_peak = {.serial = 1, .stack = process.Line(7)}});
         AddCourse(process, {},
                   {.sort = Sort::kFreed,
                    .work = (faulty ? 16 : 4) * kMuchFreed / kSteps,
                    .bytes = 2 * kMuchFreed,
                    .detail = Detail::kGlibc});
       },
       2 * kMuchFreed},
      {"ArenaIsNotWrittenAgain", kIdleArenas, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddArena(run, {.changed = faulty ? kSecond : kEnd - kSecond});
       },
       kMuchFreed},
      {"ArenaHoldsNoWeights", kIdleArenas, kSuspected,
       [](RunBuilder& run, bool faulty) { AddArena(run, {.call = faulty ? "run" : "__init__"}); },
       kMuchFreed},
      {"ArenaHoldsNoResults", kIdleArenas, kSuspected,
       [](RunBuilder& run, bool faulty) { AddArena(run, {.results = faulty ? 0 : kLarge}); },
       kMuchFreed},
      {"LaterCallsWroteOtherBytes", kIdleArenas, kSuspected,
       [](RunBuilder& run, bool faulty) { AddArena(run, {.has_later_calls = faulty}); },
       kMuchFreed},
  };
}

}  // namespace whoholds::analysis::fixture
