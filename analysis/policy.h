// Every threshold that decides whether there is a finding, how large it is or how sure, and every
// one behind a verdict in the tables. Limits on how much is shown stay where they are used.
//
// Times are nanoseconds. docs/findings.md states the same rules for users.
#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/range.h"
#include "recording/format/format.h"

namespace whoholds::analysis::policy {

struct Share {
  uint64_t parts;
  uint64_t among;

  constexpr uint64_t Of(uint64_t whole) const { return whole * parts / among; }
};

inline constexpr uint64_t kSecond = 1'000'000'000;

// ---- All detectors

// A state that ends sooner is a step on the way to something else, such as the moment in a move
// when both sides exist. Recordings sort copies by this time, so the format fixes it.
inline constexpr uint64_t kLasting = recording::kLasting;
// Two from one stack may be the current one and the one before it. Three are piling up.
inline constexpr size_t kSmallestPile = 3;
// Several parts may add up to a finding, but one below this share of --min-finding is too small to
// matter to it.
inline constexpr Share kSmallestPart{1, 8};

// A long run drops a worker's recording only if no figure is more than this above what the others
// show. Workers that do the same work differ by about that much.
inline constexpr Share kRepeatMayExceed{1, 8};

// ---- What a finding is worth

// These shares are of the program's own peak: what is left without libraries' code and imports,
// which no fix can touch.
// A fix that lowers it by this much is worth making, however briefly the memory was held.
inline constexpr Share kClearSaving{1, 5};
// For that, a program counts as larger by this many times --min-finding. In a tiny one, any
// temporary is a large share.
inline constexpr uint64_t kSmallestPeak = 6;
// From here up to that, the finding is only suspected. Real libraries have such working copies.
inline constexpr Share kNotableSaving{1, 10};
// Memory that is held for long takes room from whatever comes next, unless it is less than this.
inline constexpr Share kNotableWhenHeld{1, 20};
// Long is this share of the process's life, or to its end and for at least the second share.
inline constexpr double kMuchOfRun = 0.5;
inline constexpr double kLeastBeforeEnd = 0.04;
// What a function's return frees within this share of the end was held to the end.
inline constexpr Share kLastMoments{1, 20};
// The launcher reads memory from outside, perhaps while a block is being filled or unmapped. So its
// samples count as within a finding's time if they are this near, plus so much for each byte.
inline constexpr uint64_t kSlackOfPolls = kSecond / 10;
inline constexpr uint64_t kSlackPerByte = 4;
// A copy is no finding of its own if one of its sides is in another that has this share of its
// size.
inline constexpr Share kSameBytes{1, 2};

// ---- second_copy

// A brief copy is a fault only if the peak would have been lower without brief copies, by both of
// these: a share of the copy itself, and a share of --min-finding. Less is noise in the kernel's
// counters.
inline constexpr Share kPeakRiseOfCopy{1, 4};
inline constexpr Share kPeakRiseOfMinFinding{1, 2};
// A killed process never compared its last copies at their end. Only the part that was equal at the
// last check counts, if that is this share of them.
inline constexpr Share kEqualWhileOpen{1, 2};
// Every byte is compared once for a line. A repeat counts as proven if that was this share of its
// size.
inline constexpr Share kRepeatOfProven{4, 5};
// A finding is confirmed, as far as every byte was compared, if that is more than this share of it.
inline constexpr Share kWholeOfCopy{3, 4};
// A side that was allocated just before the copy was made for it, and goes with the fix. Filling it
// may have taken this long for each byte.
inline constexpr uint64_t kSlowestFillPerByte = 20;

// Every training loop copies batches and activations. From this share of the peak on, even those
// are worth reporting.
inline constexpr Share kRoutineOfPeak{1, 4};
// A line's copies replace each other if it copied this many times what it held at once, or
// allocated this many times that.
inline constexpr uint64_t kReplacedIfCopied = 3;
inline constexpr uint64_t kReplacedIfAllocated = 2;
// They are batches, and not one table copied again and again, if the originals also add up to this
// many times what was copied at once.
inline constexpr uint64_t kFreshOriginals = 2;
// Telling an operator's working copy takes torch's symbols, which take a second to read. A copy
// below this share of --min-finding is not worth that.
inline constexpr Share kWorthReadingSymbols{1, 2};
// A line that uploads this many times what it holds at once is feeding the GPU piece by piece.
inline constexpr uint64_t kStreamedUploads = 2;
// Just after a copy, the temporary that made it still holds a pinned buffer. Only a snapshot this
// much later shows whether the program keeps it.
inline constexpr uint64_t kPinnedSettles = 50'000'000;

// ---- retained and oversized_view

// Views that cover more of their storage are an ordinary slice, and copying them would save little.
inline constexpr Share kLargestSmallView{1, 4};
// In a killed process, an autograd graph younger than this may have been about to get its backward
// pass.
inline constexpr uint64_t kBackwardIsOverdue = 5 * kSecond;
// Blocks that a stack made after the last snapshot are taken to share the verdict of its earlier
// ones, if at least this many were faulty and at most this many, the one in use, were not.
inline constexpr uint64_t kFewestToExtrapolate = 2;
inline constexpr uint64_t kMostInUse = 1;
// One reference is named as the cut only if dropping it frees this share of the finding.
inline constexpr Share kFreedByCut{1, 2};

// ---- Growth

// Growth has reached its top when this share of it is there. Tallies differ by about the rest.
inline constexpr Share kTopOfGrowth{49, 50};
// Fewer steps cannot show a trend, and one larger than this share is a load. A buffer that is
// rebuilt is there twice at the top.
inline constexpr size_t kFewestSteps = 6;
inline constexpr Share kLargestStep{3, 5};
// A backlog is seen at this many levels on its way down. A fall has few points, since only a rise
// calls for a tally.
inline constexpr size_t kFewestLevelsOfDrain = 3;
// It begins when it has passed this share, and is late when no more than that is to come.
inline constexpr Share kEdgeOfGrowth{1, 10};
// Memory that once had this share of it was emptied since, and does not grow. What is later left
// with less has been given back.
inline constexpr Share kBulkOfGrowth{1, 2};
// Two parts grew along with each other if they overlap for this share of the time.
inline constexpr Share kOverlapOfGrowths{1, 2};
// A pile is no fault if more than this share of it grew for a good reason.
inline constexpr Share kRightfulOfPile{1, 2};
// It is even if between these shares of it were there when half of the work was done.
inline constexpr Share kLeastAtHalfway{1, 6};
inline constexpr Share kMostAtHalfway{4, 5};
// After its top, a smaller rise may be an error of sampling.
inline constexpr Share kLeastRebound{1, 6};
// It had a bound if the work after it was more than this share of the work during it.
inline constexpr Share kMostWorkAfter{2, 3};
// It is a by-product if the program allocated this many times what it kept.
inline constexpr uint64_t kByProductOfWork = 2;
// Growth that keeps all that it allocates may be a load, unless it took this long, or the run went
// on for no more than this share of its length.
inline constexpr uint64_t kSlowerThanLoad = 2 * kSecond;
inline constexpr Share kLongestPauseAtEnd{1, 3};
// Small objects were loaded, if the program then computes for this share of the time that they
// took.
inline constexpr Share kMostComputingAfter{1, 4};
// Tallies come by the clock while a program is at work, so a longer gap before the end was idle.
inline constexpr double kMostBeyondLastTally = 2;
// These leave out the time in which the interpreter frees a pile: about 50 ns for each object.
inline constexpr uint64_t kTimeToFreeMiBOfObjects = kSecond / 2000;
// The user's code is in a loop if it has gone from one line to another this often, and half as
// often during the later half of the growth.
inline constexpr uint64_t kFewestTurns = 8;
// A holder that is seen to keep this share of what grew along with it is taken to keep it all.
inline constexpr Share kHeldOfOwner{1, 6};
// Blocks that live for less than this share of a growth are not what piles up.
inline constexpr Share kLifeOfReplaced{1, 4};
// A snapshot shows the holder of a pile if it sees this share of it.
inline constexpr Share kSeenOfPile{1, 8};
// A buffer is rebuilt at each step if its stack allocated this many times what it held at once. One
// that doubles allocates less.
inline constexpr uint64_t kRebuiltIfAllocated = 2;
// While a buffer is replaced by a larger one, both are alive. A stack with more makes many buffers.
inline constexpr size_t kMostBlocksOfOneBuffer = 2;

// ---- unreleased

// Any allocator keeps some. It is a finding from this many times --min-finding, if that is this
// share of what the program has, and stays to the end for this share of the run. The growth of a
// library's pool has the same floor.
inline constexpr uint64_t kLeastUnreleased = 12;
inline constexpr Share kUnreleasedOfProcess{2, 5};
inline constexpr double kUnreleasedOfRun = 0.25;
// While it still rises, the program must have allocated this many times as much.
inline constexpr uint64_t kSettledAfterWork = 5;
// It counts as there for as long as this share of it was, and as passed over by an allocation of
// that share.
inline constexpr Share kBulkOfUnreleased{1, 2};

// ---- cycle

// Snapshots see only some of a stack's blocks. If another finding has claimed this share of its
// garbage, the remainder is taken to have gone the same way.
inline constexpr Share kClaimedOfGarbage{1, 2};
// If more than this share of it was still in use at the last snapshot before it went, the garbage
// never waited: the program ended, or asked for the collection.
inline constexpr Share kInUseUntilCollected{1, 2};

// ---- Groups of small objects

// A group is a library's, and not the user's to mend, if imports made more than this share of it.
inline constexpr Share kMadeByImports{3, 4};
// A line that made less of a group's pages only left gaps that some of its objects filled.
inline constexpr Share kMadeByLine{1, 8};

// ---- fork_copy

// Fewer copied pages among the samples may be the child's own new objects, in gaps between the
// group's.
inline constexpr uint32_t kFewestCopiedSamples = 8;
// A group is charged at most this many times its own bytes. Pages that hold only a few of its
// objects would have been copied for the other objects anyway.
inline constexpr uint64_t kMostPagesPerByte = 4;
// A block cannot be compared with another process's if more of its windows were not resident.
inline constexpr Share kMostAbsentWindows{1, 8};
// Without a known file, more than this share of its windows must differ from each other. Buffers
// that are filled alike, such as zeros, are equal without being copies.
inline constexpr Share kDistinctWindows{1, 2};

// ---- stale_graph

// One graph that was replaced may be kept as a fallback. This many are confirmed.
inline constexpr size_t kFewestSurelySuperseded = 2;
// Servers keep a dozen graphs for their batch sizes on purpose.
inline constexpr size_t kFewestMultiplyingGraphs = 16;
// Graphs multiply if this share of those captured is still alive, and this share of those is idle.
inline constexpr Share kMultiplyingAlive{3, 4};
inline constexpr Share kMultiplyingIdle{3, 4};
// Capturing was a warm-up if replays went on afterwards for more than this share of its length.
inline constexpr Share kReplaysAfterWarmUp{1, 2};

// ---- Out of memory

// A finding that was held when a GPU refused a request counts whatever it saves at the peak, if it
// is this share of the request.
inline constexpr Share kNotableAtRefusal{1, 4};
// A driver refuses requests that are a little smaller than what it calls free: public logs show 1
// to 72 MiB. Only with more room than this was it a limit that refused.
inline constexpr uint64_t kKeptBackByDriver = 128 * kMiB;
// The summary explains a cache's free bytes if they are this share of the GPU's peak, and more than
// a few of its segments.
inline constexpr Share kNotableFragmentation{1, 8};
inline constexpr uint64_t kLeastFragmentation = 64 * kMiB;

// ---- Tables

// The kernel's counters lag a little. A high-water mark counts as a missed peak only if it is above
// the measured one by more than both of these.
inline constexpr uint64_t kCounterNoise = 5 * kMiB;
inline constexpr Share kCounterNoiseOfPeak{1, 100};
// Snapshots that differ by less than this share hold the same, and the later one is preferred,
// since more of its temporaries have gone.
inline constexpr Share kAlikeSnapshots{1, 64};
// A census after the peak stands for it if the small objects and blocks had changed by less than
// this.
inline constexpr Share kAlikeCensuses{1, 8};
// A census goes by each type's usual size, and may count this much less than the objects take.
inline constexpr Share kErrorOfCensus{1, 3};
// Libraries' pages do not choose the peak, and running them writes up to this share of their size.
inline constexpr Share kDataOfCode{1, 16};
// No library's workspace is smaller, and telling one takes torch's symbols.
inline constexpr uint64_t kSmallestWorkspace = kMiB;
// Headers and indices are read even from a file that is mapped, so up to this share of its bytes
// says nothing about how it was used.
inline constexpr Share kIncidentalOfFile{1, 20};
// A file that was not mapped was copied if this share of it was in memory at once, and else
// streamed.
inline constexpr Share kCopiedOfFile{1, 2};
// A rank stands out if its peak is this far from the median rank's, and by --min-finding too.
inline constexpr Share kRankStandsOut{1, 10};
// A killed process is said to have been near its memory limit if it came within this share of it.
inline constexpr Share kNearLimit{1, 5};

// ---- Unwatched processes

// A recording that begins this soon after an exec, under the same id, is of the program it started.
inline constexpr uint64_t kLongestExec = 5 * kSecond;
// The kernel's figure for the largest process is taken for an unwatched one's if it is this many
// times that of any watched one, which may have grown a little after its last measurement.
inline constexpr uint64_t kUnexplainedPeak = 2;

// ---- diff

// Two runs of one program differ by a few percent, so a finding has grown or shrunk only beyond
// this.
inline constexpr Share kRunToRunNoise{1, 20};

}  // namespace whoholds::analysis::policy
