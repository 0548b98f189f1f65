#include "recording/format/api_format.h"
#include "recording/format/job_format.h"
#include "recording/format/native_format.h"
#include "tests/unit/analysis/detector_examples.h"

namespace whoholds::analysis::fixture {
namespace {

using namespace std::string_literals;

// The clean twin has a variable that holds the same object.
void AddStray(RunBuilder& run, bool faulty, const std::vector<Step>& path) {
  ProcessBuilder& process = run.AddProcess();
  SnapshotBuilder heap = process.Snapshot();
  const uint32_t owner = heap.Path(path);
  heap.Block(owner, process.Line(7));
  if (!faulty) heap.Refer(0, owner, "main() local data", EdgeKind::kUserRoot);
}

// The shell refers to it too. In the clean twin, the user has bound `_` to a list that has it.
void AddKeptByShell(RunBuilder& run, bool faulty, const std::vector<Step>& path) {
  ProcessBuilder& process = run.AddProcess();
  SnapshotBuilder heap = process.Snapshot();
  const uint32_t owner = heap.Path(path);
  heap.Block(owner, process.Line(7));
  const uint32_t shell =
      heap.Path({{"global get_ipython", "InteractiveShell", EdgeKind::kUserRoot}});
  heap.SetClass(shell, "IPython", 0);
  heap.Refer(shell, owner, ".result");
  if (!faulty) heap.Refer(heap.Path({{"global _", "list", EdgeKind::kUserRoot}}), owner, "[0]");
}

// The steps lead round the loop. The clean twin has a variable that holds it.
void AddLoop(ProcessBuilder& process, bool faulty, const std::vector<Step>& steps) {
  SnapshotBuilder heap = process.Snapshot();
  const uint32_t first = heap.Object("Batch");
  heap.Refer(heap.Path(steps, first), first, ".origin");
  heap.Block(heap.Path({{".rows", "bytearray"}}, first), process.Line(7));
  if (!faulty) heap.Refer(0, first, "global batch", EdgeKind::kUserRoot);
}

// The loop's only attribute is one of a library's object.
void AddLibrarysLoop(RunBuilder& run, bool faulty, uint8_t methods) {
  ProcessBuilder& process = run.AddProcess();
  SnapshotBuilder heap = process.Snapshot();
  const uint32_t first = heap.Object("Reader");
  heap.SetClass(first, "video", methods);
  heap.Refer(heap.Path({{".streams", "list"}}, first), first, "[0]");
  heap.Block(heap.Path({{".rows", "bytearray"}}, first),
             process.Line(7, {{"open", "/env/site-packages/video/io.py"}}));
  if (!faulty) heap.Refer(0, first, "global reader", EdgeKind::kUserRoot);
}

// The first block of the process's snapshot. The clean twin's check allows as many bytes.
void AddSurvivor(ProcessBuilder& process, bool faulty) {
  const recording::HeldBlock& block = process.snapshots[0].blocks[0];
  process.Add(recording::SurvivorRecord{.check = ProgramTime(8 * kSecond),
                                        .time = ProgramTime(kEnd),
                                        .allowed = faulty ? block.size - 1 : block.size,
                                        .block = block.id,
                                        .size = block.size,
                                        .stack = block.stack},
              "request");
}

// The clean twin has a later scan, which found nothing.
void AddScan(RunBuilder& run, bool faulty, uint8_t certain, uint32_t loop_steps,
             uint32_t path_steps, const std::string& steps) {
  ProcessBuilder& process = run.AddProcess();
  process.Add(recording::NativeScanRecord{.id = 1, .certain = certain, .time = ProgramTime(kEnd)});
  process.Add(recording::NativeGarbageRecord{.scan = 1,
                                             .stack = process.Native(),
                                             .bytes = kLarge,
                                             .count = 1,
                                             .loop_steps = loop_steps,
                                             .path_steps = path_steps},
              steps);
  if (!faulty)
    process.Add(recording::NativeScanRecord{.id = 2, .certain = 1, .time = ProgramTime(kEnd)});
}

recording::HeldBlock& AddSavedTensor(ProcessBuilder& process) {
  SnapshotBuilder heap = process.Snapshot();
  return heap.Block(heap.Path({Local("loss", "Tensor"),
                               {".grad_fn", "TanhBackward0", EdgeKind::kGradFn},
                               {".result", "Tensor", EdgeKind::kSaved}}),
                    process.Line(7));
}

std::vector<Step> ThroughATraceback() {
  return {Local("error", "ValueError"),
          {".__traceback__", "traceback"},
          {".tb_frame", "frame", EdgeKind::kFrame},
          {"local data", "bytes"}};
}

}  // namespace

std::vector<Example> HolderExamples() {
  using enum Cause;
  using enum Level;
  return {
      {"OnlyATracebackHoldsIt", kTraceback, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddStray(run, faulty, ThroughATraceback()); }},
      {"TracebackInABusyProgramLasts", kTraceback, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         SnapshotBuilder heap = process.Snapshot(kSecond, Moment::kGrowth);
         heap.Block(heap.Path(ThroughATraceback()), process.Line(7)).died =
             ProgramTime(kSecond + policy::kLasting - (faulty ? 0 : 1));
       }},
      {"NoBackwardReadIt", kUnusedAutograd, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddSavedTensor(run.AddProcess()).fate = faulty ? 0 : recording::kUsedByBackward;
       }},
      {"BackwardOfAKilledProcessWasOverdue", kUnusedAutograd, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         process.header.ending = Ending::kUnknown;
         AddSavedTensor(process).born =
             ProgramTime(kEnd - policy::kBackwardIsOverdue + (faulty ? 0 : 1));
       }},
      {"OnlyAKeyOfLruCacheHoldsIt", kCacheKey, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddStray(run, faulty,
                  {Local("size", "_lru_cache_wrapper"),
                   {"", "dict"},
                   {"a key", "Model", EdgeKind::kKey}});
       }},
      {"OnlyAKeyOfADictionaryHoldsIt", kCacheKey, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddStray(run, faulty, {Local("table", "dict"), {"a key", "Model", EdgeKind::kKey}});
       }},
      {"BlocksPileUpInAHooksClosure", kHook, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         SnapshotBuilder heap = process.Snapshot();
         const uint32_t list = heap.Path({Local("model", "Linear"),
                                          {"._forward_hooks", "OrderedDict"},
                                          {"[0]", "keep()"},
                                          {"", "tuple", EdgeKind::kClosure},
                                          {"closure outputs", "list"}});
         const StackId stack = process.Line(7);
         for (int i = 0; i < 4; ++i)
           heap.Block(heap.Path({{"[0]", "Tensor"}}, list), stack, kLarge / 4);
         if (!faulty) heap.Refer(0, list, "global outputs", EdgeKind::kUserRoot);
       }},
      {"HookWithoutAClosureHoldsAPile", kHook, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         SnapshotBuilder heap = process.Snapshot();
         const uint32_t hook = heap.Path(
             {Local("model", "Linear"), {"._forward_hooks", "OrderedDict"}, {"[0]", "Recorder"}});
         const StackId stack = process.Line(7);
         for (int i = 0; i < (faulty ? 3 : 2); ++i)
           heap.Block(heap.Path({{".output", "Tensor"}}, hook), stack);
       },
       3 * kLarge},
      {"OnlyAnIdleThreadHoldsIt", kIdleThread, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddStray(run, faulty, {{"work() local job", "bytes", EdgeKind::kIdleRoot}});
       }},
      {"OnlyANotebooksOutputHoldsIt", kCellOutput, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddKeptByShell(run, faulty,
                        {{"global Out", "dict", EdgeKind::kUserRoot}, {"[2]", "Model"}});
       }},
      {"OnlyAFailedCellHoldsIt", kFailedCell, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddKeptByShell(
             run, faulty,
             {{"global sys.last_value", "ValueError", EdgeKind::kLibraryRoot}, {".obj", "Model"}});
       }},
      {"ViewCoversAQuarter", kSmallViews, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         SnapshotBuilder heap = process.Snapshot();
         Step view = Local("head", "ndarray");
         view.view_bytes = (kLarge / 4) + (faulty ? 0 : 1);
         heap.Block(heap.Path({view, {".base", "ndarray", EdgeKind::kBase, kLarge}}),
                    process.Line(7));
       },
       kLarge * 3 / 4},

      {"MoreOutlivedItsScopeThanWasAllowed", kOutlivedScope, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         SnapshotBuilder heap = process.Snapshot();
         heap.Block(heap.Path({Local("recent", "bytes")}), process.Line(7), kMiB);
         AddSurvivor(process, faulty);
       },
       kMiB},
      {"GarbageOutlivedItsScope", kOutlivedInCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         AddLoop(process, faulty, {});
         AddSurvivor(process, faulty);
       }},

      {"LoopIsUnreachable", kObjectCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddLoop(run.AddProcess(), faulty, {}); }},
      {"LoopThroughATracebackIsUnreachable", kTracebackCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddLoop(run.AddProcess(), faulty, {{".tb_frame", "frame", EdgeKind::kFrame}});
       }},
      {"LoopThroughAutogradIsUnreachable", kAutogradCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddLoop(run.AddProcess(), faulty, {{".grad_fn", "Backward", EdgeKind::kGradFn}});
       }},
      {"ClosureOfItselfIsUnreachable", kClosureCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         SnapshotBuilder heap = process.Snapshot();
         const uint32_t function = heap.Object("visit()");
         const uint32_t cells = heap.Path({{"", "tuple", EdgeKind::kClosure}}, function);
         heap.Refer(cells, function, "closure visit");
         heap.Block(heap.Path({{"closure rows", "bytes"}}, cells), process.Line(7));
         if (!faulty) heap.Refer(0, function, "global visit", EdgeKind::kUserRoot);
       }},
      {"LoopThroughAHookIsUnreachable", kHookCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddLoop(run.AddProcess(), faulty, {{"._forward_hooks", "OrderedDict"}, {"[0]", "Probe"}});
       }},
      {"LoopOfALibraryIsUnreachable", kLibraryCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddLibrarysLoop(run, faulty, 0); }},
      {"LoopThatCanBeClosedIsUnreachable", kUnclosedCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddLibrarysLoop(run, faulty, recording::kClose); }},
      {"GarbageWaitedWhileTheProgramRan", kObjectCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         AddLoop(process, false, {});
         if (faulty) process.Snapshot(kEnd - 1);
         AddLoop(process, true, {});
         recording::Snapshot& last = process.snapshots.back();
         last.record.moment = Moment::kTeardown;
         last.blocks[0].stack = process.snapshots[0].blocks[0].stack;
       }},
      {"GarbageWaitedLongerThanTheExit", kObjectCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         AddLoop(process, false, {});
         process.Snapshot(kEnd - 1);
         process.snapshots.back().record.moment = Moment::kPlateau;
         process.header.teardown =
             process.snapshots.back().record.time + (faulty ? 500'000'000 : 5'000'000);
         AddLoop(process, true, {});
         recording::Snapshot& last = process.snapshots.back();
         last.record.moment = Moment::kTeardown;
         last.blocks[0].stack = process.snapshots[0].blocks[0].stack;
       }},
      {"CollectedGarbageIsNotAnImports", kCycleWithoutPath, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         const StackId stack =
             faulty ? process.Line(7)
                    : process.Line(7, {{"exec_module", "<frozen importlib._bootstrap>"}});
         process.collected = {{.stack = stack, .bytes = kLarge, .count = 1, .collections = 1}};
       }},

      {"LastScanLostIt", kLostBlock, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddScan(run, faulty, 1, 0, 0, ""); }},
      {"UncertainScanLostItsOwner", kLostWithOwner, kSuspected,
       [](RunBuilder& run, bool faulty) {
         AddScan(run, faulty, 0, 0, 2, "Model.weights\0buffer"s);
       }},
      {"LastScanFoundALoop", kPointerCycle, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddScan(run, faulty, 1, 2, 0, "Stage.next\0Stage"s); }},
  };
}

}  // namespace whoholds::analysis::fixture
