#include "recording/format/device_format.h"
#include "tests/unit/analysis/detector_examples.h"

namespace whoholds::analysis::fixture {
namespace {

using recording::GraphSiteRecord;
using recording::OvertakenRecord;

}  // namespace

std::vector<Example> DeviceExamples() {
  using enum Cause;
  using enum Level;
  return {
      {"ProgramEndedWithoutFreeingIt", kNeverFreed, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         process.Add(recording::DeviceSiteRecord{.stack = process.Native(), .live = {kLarge, 1}});
         if (!faulty) process.header.ending = Ending::kUnknown;
       }},
      {"ProgramsOwnCallOfTheRuntime", kNeverFreed, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         process.Add(recording::DeviceSiteRecord{
             .stack = process.Native({"/cuda/libcudart.so.13", "/app/server"}),
             .owner = faulty ? recording::Owner::kProgram : recording::Owner::kLibrary,
             .live = {kLarge, 1}});
       }},
      {"GraphRanAfterItsBufferWasFreed", kDanglingGraph, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         process.Add(GraphSiteRecord{.stack = process.Line(7),
                                     .dangling_launches = faulty ? 1U : 0U,
                                     .dangling = {kLarge, 1},
                                     .dangling_is_certain = 1});
       }},
      {"OldGraphsHadRun", kSupersededGraphs, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         const StackId stack = process.Line(7);
         process.Add(GraphSiteRecord{.stack = stack, .captures = 3, .live = 3});
         for (int i = 0; i < 2; ++i)
           process.Add(OvertakenRecord{.stack = stack,
                                       .since = ProgramTime(kSecond),
                                       .launches = faulty ? 1U : 0U,
                                       .bytes = kLarge / 2,
                                       .same_work = 1});
       }},
      {"CapturingWasNoWarmUp", kMultiplyingGraphs, kSuspected,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         const StackId stack = process.Line(7);
         process.Add(GraphSiteRecord{.stack = stack,
                                     .captures = 17,
                                     .live = 17,
                                     .last_capture = ProgramTime((faulty ? 7 : 6) * kSecond),
                                     .last_launch = ProgramTime(kEnd)});
         for (int i = 0; i < 16; ++i)
           process.Add(OvertakenRecord{
               .stack = stack, .since = ProgramTime(kSecond), .launches = 1, .bytes = kLarge / 16});
       }},
      {"PoolIsPinnedByAnOutputAndNotAWorkspace", kPinnedPool, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         process.Add(
             GraphSiteRecord{.stack = process.Line(7),
                             .pinning_output = faulty ? process.Line(8)
                                                      : process.Native({"/cuda/libcublasLt.so.13"}),
                             .pinned = {kLarge, 1}});
       }},
  };
}

}  // namespace whoholds::analysis::fixture
