// Every kind of optional work: how much of --snapshot-budget it may take, and what is lost without
// it.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "recording/format/effort_format.h"

namespace whoholds::recording {

// What the work takes on an idle server. The budget is charged this and never the time that passed,
// so a busy machine is refused no more than an idle one. `--verbose` prints both.
constexpr Nanoseconds CostOf(const Work& work) {
  return (100 * work.objects) + (1000 * work.names) + (50 * work.items) + (800 * work.calls) +
         (12 * work.pages) + (work.bytes / 6);
}

// Who does a job. The launcher is a process too, and has a budget of its own.
enum class Side : uint8_t { kLibrary, kLauncher };

// Whether a healthy program is expected to use a job up. The summary passes over those.
enum class Refusal : uint8_t { kNotable, kRoutine };

struct JobSpec {
  Job job;
  // The job's limit, as fractions of the budget's two terms.
  double of_allowance;
  double of_share;
  Refusal refusal;
  std::string_view name;  // The subject of its row in `coverage`.
  std::string_view loss;
  Side side = Side::kLibrary;
};

// The limits add up to more than the whole, since no program needs all of them. The jobs that any
// busy loop would repeat for ever have small ones, to leave the rest for those that decide
// findings.
// clang-format off
inline constexpr auto kJobs = std::to_array<JobSpec>({
    {Job::kSleepSnapshot, 0.6, 0.5, Refusal::kNotable, "snapshots at sleeps",
     "a stray reference may be missed, or a holder unnamed"},
    {Job::kLastSnapshot, 1.0, 0.5, Refusal::kNotable, "the snapshot at exit",
     "a cycle or a stray reference that lasted to the end may be missed"},
    {Job::kGrowthSnapshot, 0.4, 0.5, Refusal::kNotable, "snapshots",
     "the holders at the peak may be from an earlier moment"},
    {Job::kFineSnapshot, 0.015, 0.05, Refusal::kRoutine, "snapshots after small growth",
     "growth was followed in larger steps"},
    {Job::kWholeHeap, 0.3, 0.3, Refusal::kNotable, "libraries' objects",
     "what only a library holds may have no holder"},
    {Job::kGroupsAtFork, 0.6, 0.4, Refusal::kNotable, "small objects at forks",
     "pages that workers copy may be missed"},
    {Job::kGroupGrowth, 0.2, 0.25, Refusal::kNotable, "growth of small objects",
     "a container that keeps growing may be missed"},
    {Job::kGarbage, 0.2, 0.2, Refusal::kNotable, "paths in garbage",
     "a cycle may be missed, or reported without its path"},
    {Job::kUnlikelyGarbage, 0.01, 0.15, Refusal::kRoutine, "paths in garbage, far from any large block",
     "a cycle that held an old block may be reported without its path"},
    {Job::kSearch, 0.1, 0.3, Refusal::kNotable, "search by content",
     "copies that passed no hook, such as casts and transposes, may be missed"},
    {Job::kUnlikelySearch, 0.005, 0.05, Refusal::kRoutine, "search by content at unlikely lines",
     "a short-lived copy may be missed at a line that holds little or has made few copies before"},
    {Job::kScan, 0.15, 0.3, Refusal::kNotable, "search for parts of blocks",
     "copied slices and gathered rows may be missed"},
    {Job::kBriefScan, 0.04, 0.05, Refusal::kRoutine, "search for parts of short-lived blocks",
     "a slice or gathered rows that were copied only at the peak may be missed"},
    {Job::kComparison, 0.05, 0.15, Refusal::kRoutine, "whole comparisons",
     "repeats of a copy were compared in samples, and a killed process's copies may be only suspected"},
    {Job::kBriefComparison, 0.04, 0.05, Refusal::kRoutine, "whole comparisons of short-lived copies",
     "repeats of a copy were compared in samples"},
    {Job::kRecheck, 0.05, 0.1, Refusal::kRoutine, "checks of live copies",
     "if the process is killed, its copies may be only suspected"},
    {Job::kFingerprints, 0.2, 0.1, Refusal::kNotable, "hashes of loaded blocks",
     "a file that several processes load may be missed"},
    {Job::kRepeatedFingerprints, 0.01, 0.05, Refusal::kRoutine, "further hashes of blocks",
     "equal blocks in several processes may be missed, or a change to them"},
    {Job::kFilePages, 0.03, 0.15, Refusal::kRoutine, "resident pages of files",
     "a file's cost at its most may be too low"},
    {Job::kRepeatedFilePages, 0.002, 0.05, Refusal::kRoutine, "resident pages of files that are mapped again",
     "the figures of their earlier mappings stand for the later ones"},
    {Job::kTimeline, 0.015, 0.15, Refusal::kRoutine, "timeline",
     "a process's own timeline has fewer samples"},
    {Job::kExtraReading, 0.004, 0.05, Refusal::kRoutine, "memory readings below the peak",
     "a short-lived copy may seem to raise the peak more than it did"},
    {Job::kAttribution, 0.03, 0.1, Refusal::kRoutine, "lines at the peak",
     "the last 3% of the peak may be unknown"},
    {Job::kCopiedPages, 0.03, 0.05, Refusal::kRoutine, "copied pages at a worker's sleeps",
     "the pages that a killed worker copied may be too few"},
    {Job::kWorkersPages, 0.1, 0.4, Refusal::kNotable, "copied pages of workers",
     "the pages that a busy worker copied may be too few", Side::kLauncher},
    {Job::kSharedPages, 0.25, 1.0, Refusal::kRoutine, "shared pages",
     "some samples of the summed PSS are estimates", Side::kLauncher},
    {Job::kFingerprintsAtSleep, 0.1, 0.1, Refusal::kRoutine, "hashes of blocks at sleeps",
     "if a process is killed, equal blocks in others may be missed"},
    {Job::kChoice, 0.05, 0.5, Refusal::kRoutine, "choice of blocks to search for",
     "a copy that passed no hook and was freed soon may be missed"},
    {Job::kSamples, 0.005, 0.15, Refusal::kRoutine, "samples of small blocks",
     "they were spaced more widely, and the figures of their lines are rougher"},
    {Job::kTally, 0.03, 0.1, Refusal::kRoutine, "the account below the peak",
     "the account over time has fewer points"},
    {Job::kSurvey, 0.2, 0.15, Refusal::kRoutine, "surveys of mappings and of malloc's heaps",
     "freed memory is estimated from samples, and more of the account may be unknown"},
    {Job::kWholeHashes, 0.6, 0.3, Refusal::kRoutine, "whole hashes of loaded blocks",
     "what several processes load may be only suspected"},
});
// clang-format on

static_assert(
    [] {
      for (size_t i = 0; i < kJobs.size(); ++i) {
        if (static_cast<size_t>(kJobs[i].job) != i) return false;
      }
      return true;
    }(),
    "the rows follow the enumerators");

// One run of these reads all the memory of the process, and cannot be done in parts.
constexpr bool ReadsAllMemory(Job job) {
  return job == Job::kUnlikelySearch || job == Job::kScan || job == Job::kBriefScan;
}

// Null for a job that a later release added.
constexpr const JobSpec* FindJob(Job job) {
  return static_cast<size_t>(job) < kJobs.size() ? &kJobs[static_cast<size_t>(job)] : nullptr;
}

}  // namespace whoholds::recording
