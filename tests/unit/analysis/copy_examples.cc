#include <numeric>

#include "recording/format/job_format.h"
#include "tests/unit/analysis/detector_examples.h"

namespace whoholds::analysis::fixture {
namespace {

// The clean twin is the same copy, but too brief to count.
void AddCopyOf(RunBuilder& run, bool faulty, uint8_t relation, Memory source = Memory::kPrivate,
               recording::FileId file = {}) {
  recording::CopySiteRecord& site = AddCopy(run.AddProcess());
  site.relation = relation;
  site.source_memory = source;
  site.file = file;
  if (!faulty) site.lasting = {};
}

constexpr recording::FileId kTableFile{1};

void AddTwoLoaders(RunBuilder& run, const std::vector<recording::Code>& library) {
  for (int i = 0; i < 2; ++i) {
    ProcessBuilder& process = run.AddProcess();
    AddLoad(process, process.Line(7, library), false);
  }
}

}  // namespace

recording::CopySiteRecord& AddCopy(ProcessBuilder& process) {
  const StackId copy = process.Line(7);
  process.copy_sites.push_back(
      {.copy_stack = copy,
       .destination_stack = copy,
       .source_stack = process.Line(5),
       .evidence = recording::kEveryByte,
       .lasting = {kLarge, 1, ProgramTime(kSecond), ProgramTime(2 * kSecond), kSecond},
       .total_bytes = kLarge});
  return process.copy_sites.back();
}

void AddLoad(ProcessBuilder& process, StackId stack, bool from_file, uint64_t whole_hash) {
  recording::FingerprintRecord load{.size = kLarge, .born = MachineTime(kSecond), .stack = stack};
  std::iota(load.hashes.begin(), load.hashes.end(), 1);
  load.whole_hash = whole_hash;
  if (from_file) {
    process.files[kTableFile] = {.path = "/data/table", .size = kLarge};
    load.file = kTableFile;
  }
  process.Add(load);
}

std::vector<Example> CopyExamples() {
  using enum Cause;
  using enum Level;
  return {
      {"CopyReachesMinFinding", kPlainCopy, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddCopy(run.AddProcess()).lasting.bytes = kMinFinding - (faulty ? 0 : 1);
       },
       kMinFinding},
      {"UncomparedCopyLasts", kPlainCopy, kSuspected,
       [](RunBuilder& run, bool faulty) {
         recording::CopySiteRecord& site = AddCopy(run.AddProcess());
         site.evidence = recording::kUnchecked;
         if (!faulty) site.lasting = {};
       }},
      {"SampledCopyLasts", kPlainCopy, kSuspected,
       [](RunBuilder& run, bool faulty) {
         recording::CopySiteRecord& site = AddCopy(run.AddProcess());
         site.evidence = recording::kSampled | recording::kEveryByte;
         site.whole_bytes = kLarge / 2;
         if (!faulty) site.lasting = {};
       }},
      {"BatchesAreMuchOfThePeak", kPlainCopy, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         recording::CopySiteRecord& site = AddCopy(process);
         site.total_bytes = 10 * kLarge;
         process.allocation_sites = {{.stack = site.source_stack, .total_bytes = 10 * kLarge}};
         process.header.peak.attributed = {(faulty ? 4 : 5) * kLarge};
       }},
      {"BriefCopyRaisedThePeak", kBriefCopy, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         ProcessBuilder& process = run.AddProcess();
         recording::CopySiteRecord& site = AddCopy(process);
         site.at_peak = std::exchange(site.lasting, {});
         process.header.peak.kernel = {kGiB};
         process.header.peak.without_passing_copies = kGiB - (kLarge / 4) + (faulty ? 0 : 1);
       }},
      {"CastLasts", kCastCopy, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddCopyOf(run, faulty, recording::kCast); }},
      {"TransposeLasts", kTransposedCopy, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddCopyOf(run, faulty, recording::kReordered); }},
      {"GatherLasts", kGatheredCopy, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddCopyOf(run, faulty, recording::kGathered); }},
      {"CopyOfAViewLasts", kCopiedView, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddCopyOf(run, faulty, 0, Memory::kFile); }},
      {"CastOfAViewLasts", kConvertedView, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddCopyOf(run, faulty, recording::kCast, Memory::kFile);
       }},
      {"SecondLoadLasts", kLoadedAgain, kConfirmed,
       [](RunBuilder& run, bool faulty) { AddCopyOf(run, faulty, recording::kSameFile); }},
      {"CopyOfALoadLasts", kCopiedAfterLoad, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddCopyOf(run, faulty, 0, Memory::kPrivate, kTableFile);
       }},
      {"UploadIsNotStreamed", kKeptAfterUpload, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         recording::CopySiteRecord& site = AddCopy(run.AddProcess());
         site.destination_memory = Memory::kDevice;
         site.total_bytes = (faulty ? 1 : 2) * kLarge;
       }},

      {"ChildCopiedEnoughPages", kCopiedPages, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         constexpr uint32_t kSamples = 16;
         ProcessBuilder& child = run.AddProcess();
         const recording::ObjectGroup group{.objects = 100'000,
                                            .bytes = 2 * kLarge,
                                            .pages = 2 * kLarge / kSmallestPage,
                                            .lines = {.container = child.Line(7)}};
         child.Add(recording::InheritedGroupRecord{group, kSamples, faulty ? 8U : 7U},
                   std::string(kSamples * sizeof(uint64_t), '\0') + "global rows -> list");
       }},
      {"CopiedPagesHaveTheRecordingsSize", kCopiedPages, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         constexpr uint32_t kSamples = 16;
         ProcessBuilder& child = run.AddProcess();
         child.header.page_size = (faulty ? 64 : 4) * kKiB;
         const recording::ObjectGroup group{.objects = 100'000,
                                            .bytes = kLarge,
                                            .pages = kLarge / (64 * kKiB),
                                            .lines = {.container = child.Line(7)}};
         child.Add(recording::InheritedGroupRecord{group, kSamples, kSamples},
                   std::string(kSamples * sizeof(uint64_t), '\0') + "global rows -> list");
       }},
      {"TwoProcessesHoldAFileAtOnce", kRepeatedLoad, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         for (const uint64_t end : {kEnd, kSecond + policy::kLasting - (faulty ? 0 : 1)}) {
           ProcessBuilder& process = run.AddProcess();
           AddLoad(process, process.Line(7), true);
           process.header.last_event = ProgramTime(end);
           process.timeline.back().time = MachineTime(end);
         }
       }},
      {"NoWholeHashTellsTheLoadsApart", kRepeatedLoad, kSuspected,
       [](RunBuilder& run, bool faulty) {
         for (const uint64_t hash : {1, faulty ? 0 : 3}) {
           ProcessBuilder& process = run.AddProcess();
           AddLoad(process, process.Line(7), true, hash);
         }
       }},
      {"EqualBytesCameFromAReader", kRepeatedLoad, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         AddTwoLoaders(
             run, {{faulty ? "read_array" : "ready_array", "/env/site-packages/numpy/format.py"}});
       }},
      {"LineOfEqualBytesCalledAReader", kRepeatedLoad, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         for (int i = 0; i < 2; ++i) {
           ProcessBuilder& process = run.AddProcess();
           AddLoad(process, process.Line(7), false);
           process.allocation_sites = {
               {.stack = process.Line(faulty ? 7 : 6, {{"read", "/usr/lib/python3.12/gzip.py"}})}};
         }
       }},
      {"EqualBytesWereSpawnedArguments", kPickledArgument, kConfirmed,
       [](RunBuilder& run, bool faulty) {
         std::vector<recording::Code> library = {
             {"_main", "/usr/lib/python3.12/multiprocessing/spawn.py"}};
         if (!faulty)
           library.insert(library.begin(),
                          {"recv", "/usr/lib/python3.12/multiprocessing/connection.py"});
         AddTwoLoaders(run, library);
       }},
  };
}

}  // namespace whoholds::analysis::fixture
