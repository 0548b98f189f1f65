// The record of the optional work that was done, and of what the governor refused.
#pragma once

#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

// A kind of optional work. recording/effort/jobs.h describes each. The numbers are part of the
// format, so new ones go at the end.
enum class Job : uint32_t {
  kSleepSnapshot,
  kLastSnapshot,
  kGrowthSnapshot,
  kFineSnapshot,
  kWholeHeap,
  kGroupsAtFork,
  kGroupGrowth,
  kGarbage,
  kUnlikelyGarbage,
  kSearch,
  kUnlikelySearch,
  kScan,
  kBriefScan,
  kComparison,
  kBriefComparison,
  kRecheck,
  kFingerprints,
  kRepeatedFingerprints,
  kFilePages,
  kRepeatedFilePages,
  kTimeline,
  kExtraReading,
  kAttribution,
  kCopiedPages,
  kWorkersPages,
  kSharedPages,
  kFingerprintsAtSleep,
  kChoice,
  kSamples,
  kTally,
  kSurvey,
  kWholeHashes,
};

// What a job did, in units that are the same on a slow or busy machine.
struct Work {
  uint64_t objects = 0;  // Of an interpreter, visited by a snapshot.
  uint64_t names = 0;    // Objects that were also described.
  uint64_t items = 0;    // Blocks, windows and small objects, gone through.
  uint64_t calls = 0;    // Of the system.
  uint64_t pages = 0;    // Asked about.
  uint64_t bytes = 0;    // Read.

  constexpr Work& operator+=(const Work& more) {
    objects += more.objects;
    names += more.names;
    items += more.items;
    calls += more.calls;
    pages += more.pages;
    bytes += more.bytes;
    return *this;
  }
};

// One for each job that was done or refused. Updated in place.
struct EffortRecord {
  static constexpr RecordType kType = RecordType::kFirstOfEffort + 0;
  Job job{};
  uint32_t is_starved = 0;  // It was refused under a smaller budget than the default.
  uint64_t runs = 0;
  Work work;
  Nanoseconds cost = 0;             // What the budget was charged for that work.
  Nanoseconds elapsed = 0;          // What it really took, on which no decision rests.
  uint64_t refusals = 0;            // Runs that were not begun, or were cut short.
  uint64_t most_bytes_refused = 0;  // Of the program's memory, that one of those was about.
  uint64_t cuts = 0;                // The refusals that cut a run short.
};

}  // namespace whoholds::recording
