// For each cause, a small recording that has the fault, and the nearest one that does not.
#pragma once

#include <vector>

#include "tests/unit/analysis/recording_builder.h"

namespace whoholds::analysis::fixture {

struct Example {
  const char* name;  // What tells the two apart.
  Cause cause;
  Level level;
  void (*build)(RunBuilder& run, bool faulty);
  uint64_t bytes = kLarge;
};

std::vector<Example> CopyExamples();    // Within a process, and between processes.
std::vector<Example> HolderExamples();  // From snapshots and scans.
std::vector<Example> GrowthExamples();  // From the course of the run.
std::vector<Example> DeviceExamples();

// Parts of those, for the tests that vary them.
recording::CopySiteRecord& AddCopy(ProcessBuilder& process);
void AddLoad(ProcessBuilder& process, StackId stack, bool from_file, uint64_t whole_hash = 1);
void AddPile(ProcessBuilder& process, const std::vector<Step>& container);
// It fills for half of the run, and empties in the other.
void AddBacklog(ProcessBuilder& process, const std::vector<std::string>& variables,
                uint64_t bytes = kLarge, uint64_t steps_of_fall = 8);
// They stay resident, where the blocks of that stack were.
void AddFreedPages(ProcessBuilder& process, StackId stack, Detail allocator, uint64_t bytes);

}  // namespace whoholds::analysis::fixture
