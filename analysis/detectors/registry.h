// Every detector, in the order in which they run. The command, the APIs and the pytest plugin all
// get their findings from this table.
#pragma once

// A row is ROW(name, kind, scope, causes...).
//
//   name    The detector is `name::Find` in detectors/name.cc.
//   kind    The Kind of its findings.
//   scope   kRank: it is called once for the processes of each rank, or of each host outside a job.
//           kHost: it compares ranks, so it is called once for all the processes of each host.
//   causes  The faults that it tells apart, which become enumerators of Cause. Each has its
//           sentences in report/finding_words.cc.
//
// A block is reported once: a row passes over what an earlier one has claimed. So the program's own
// check comes first, then what nothing reaches, then what holds a block wrongly, and only then mere
// growth and disuse. Copies claim nothing. analysis/worth/ joins them with the other findings.
// clang-format off
#define WHOHOLDS_DETECTORS(ROW)                                                                    \
  ROW(second_copy,     kSecondCopy,    kRank, kPlainCopy, kBriefCopy, kCastCopy, kTransposedCopy,  \
                                              kGatheredCopy, kCopiedView, kConvertedView,          \
                                              kLoadedAgain, kCopiedAfterLoad, kKeptAfterUpload)    \
  ROW(outlived,        kRetained,      kRank, kOutlivedScope, kOutlivedInCycle)                    \
  ROW(native_leak,     kLeak,          kRank, kLostBlock, kLostWithOwner)                          \
  ROW(native_cycle,    kCycle,         kRank, kPointerCycle)                                       \
  ROW(stray_reference, kRetained,      kRank, kTraceback, kUnusedAutograd, kCacheKey, kHook,       \
                                              kIdleThread, kCellOutput, kFailedCell)               \
  ROW(oversized_view,  kOversizedView, kRank, kSmallViews)                                         \
  ROW(cycle,           kCycle,         kRank, kObjectCycle, kTracebackCycle, kAutogradCycle,       \
                                              kClosureCycle, kHookCycle, kUnclosedCycle,           \
                                              kLibraryCycle, kCycleWithoutPath)                    \
  ROW(device_leak,     kLeak,          kRank, kNeverFreed)                                         \
  ROW(stale_graph,     kStaleGraph,    kRank, kDanglingGraph, kSupersededGraphs,                   \
                                              kMultiplyingGraphs, kPinnedPool)                     \
  ROW(copied_pages,    kForkCopy,      kRank, kCopiedPages)                                        \
  ROW(growth,          kRetained,      kRank, kGrowingContainer, kGrowingBuffer, kGrowingUnheld)   \
  ROW(growing_leak,    kLeak,          kRank, kGrowingLoss)                                        \
  ROW(unused,          kUnused,        kRank, kDeadVariable, kLastRound)                           \
  ROW(unreleased,      kUnreleased,    kRank, kFreedInHeap, kSparseArenas)                         \
  ROW(idle_arenas,     kUnreleased,    kRank, kIdleArenas)                                         \
  ROW(repeated_loads,  kForkCopy,      kHost, kRepeatedLoad, kPickledArgument)
// clang-format on
