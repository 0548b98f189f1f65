// How long memory was held, in the terms of a finding's Burden.

#pragma once

#include <cstdint>

#include "analysis/heap/heap.h"
#include "analysis/run/run.h"

namespace whoholds::analysis {

// When the program's own code had run. What an interpreter frees after that was held to the end.
ProgramTime EndOfProgram(const Recording& image);
// Of the time from the process's start to that end.
double ShareOfRun(const Recording& image, uint64_t nanoseconds);
// An end that is unset, or after the program's, is no end.
HeldSpan SpanOf(const Recording& image, ProgramTime begin, ProgramTime end, uint64_t bytes);
bool IsNearEnd(const Recording& image, ProgramTime time);
// It was there at the end, or until the return of the user's function that ended the program.
bool LastsToEnd(const Recording& image, const Heap& heap, const HeldBlock& block);
// From the first block that the stack made until the last was freed. The end is unset if some never
// were.
recording::Period<ProgramTime> PeriodOfStack(const Recording& image, recording::StackId stack);

}  // namespace whoholds::analysis
