// All that hooks and the API can tell the tracker, or ask of it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "platform/exclusive.h"
#include "platform/modules.h"
#include "recording/options/options.h"
#include "recording/writer.h"
#include "tracker/account/samples.h"
#include "tracker/blocks/annotations.h"
#include "tracker/blocks/block_table.h"
#include "tracker/blocks/script_frames.h"
#include "tracker/routine.h"
#include "tracker/snapshots.h"

namespace whoholds::tracker {

struct Core;
class Devices;
class Tracker;

struct Mapping {
  int descriptor = -1;  // Negative for anonymous memory.
  uint64_t offset = 0;
  bool shared = false;
  bool writable = false;
  bool reservation = false;  // Address space that an allocator will hand out later.
};

// What the hooks know of interpreters and frameworks.
struct Runtimes {
  ScriptFrames* script = nullptr;
  // Hears of each module when a stack first passes through it.
  void (*notice)(Tracker&, const platform::Module&) = nullptr;
  // Asked after each event whether the interpreter should be called on. If so, `call` follows, once
  // the shim's lock is released.
  bool (*wants_call)(Tracker&) = nullptr;
  void (*call)() = nullptr;
  // Tells the library's own heap when large work begins and ends.
  void (*set_large_work)(bool is_under_way) = nullptr;
};

// The process starts another program that may be watched. It takes no lock, so a child of vfork may
// call it.
void NoteStartedProgram();

// Not thread-safe: see session.h.
class Tracker {
 public:
  Tracker(recording::Options options, std::vector<std::string> command, PointerFilter& filter,
          Runtimes runtimes, Machine& machine);
  ~Tracker();

  // The session's calls.

  // Makes this process's recording, at the start and again in a forked child. Returns 0 or an
  // errno.
  int Open();
  // For an event that may need nothing more.
  Routine& Shortcuts(platform::Registers caller);
  // An event whose new blocks were there before the watch began.
  void Adopt(absl::FunctionRef<void()> event);
  // Where the host called from, for the events that follow. Those of a loop's every step leave the
  // blocks that are only noted as they are: see ObserveRoutine.
  enum class Needs : uint8_t { kAllBlocks, kOwnBlocks };
  void BeforeEvent(platform::Registers caller, Needs needs = Needs::kAllBlocks);
  void AfterEvent();
  // In a forked child that cannot be watched: leaves a recording that says so. It needs no lock.
  void OnTornFork() const;
  // The first rule of the tracker's tables that does not hold, or "". Debug builds ask after
  // events.
  std::string_view FindBrokenInvariant() const;

  // Memory.

  void OnAllocate(Range addresses, Allocator allocator);
  // A block below the minimum size, picked to stand for that many bytes of them.
  void OnSample(Range addresses, uint64_t stands_for);
  // These five come before the real call: afterwards the bytes are gone, and another thread may
  // already own the address.
  void OnFree(uint64_t address);
  void OnUnmap(Range addresses);
  void OnDiscard(Range addresses);
  // Returns a zero id if nothing there is followed.
  BlockId BeforeReallocate(uint64_t address);
  BlockId BeforeRemap(Range addresses, bool stays_mapped);
  // Where the block is now; where it was, if `addresses` is empty.
  void AfterMove(BlockId id, Range addresses);
  void OnMap(Range addresses, const Mapping& mapping);
  void OnStorageMapped(uint64_t address);
  // A block of the program's own allocator. False if it lies in a device's memory or a mapped file.
  bool OnDeclare(Range addresses);
  // Frees each declared block that starts there. False if there is none.
  bool OnDeclaredFree(Range addresses);

  // Bytes.

  void OnCopy(uint64_t destination, uint64_t source, uint64_t size);
  void OnTensorCopy(uint64_t destination, uint64_t source, Layout layout, const Shape& shape);
  // `offset` is empty for a pipe or a socket.
  void OnRead(Range addresses, int descriptor, std::optional<uint64_t> offset);
  void OnSmallReads(int descriptor, uint64_t bytes);
  void OnBackward();
  void AfterBackward();
  void OnUsedByBackward(uint64_t address);

  // The process.

  // The program is about to sleep for that long, or to kill itself.
  void OnSleep(Nanoseconds duration);
  // A sleep that ends at a set time is shorter by whatever the tracker pauses between these two, so
  // that much of the pause is the program's own time.
  enum class PauseMark : Nanoseconds {};
  PauseMark BeforeSleepUntil() const;
  void AfterSleepUntil(PauseMark mark, Nanoseconds duration);
  // Of an interpreter's fork. Snapshots::BeforeFork comes first.
  void AfterForkInParent(int64_t child);
  void AfterForkInChild();
  void BeforeKillingChild(int64_t child);
  // The program's own code has run, and the interpreter begins to end.
  void OnTeardown();
  // The process ends without the interpreter's teardown. OnEnd follows.
  void OnAbruptExit();
  void OnEnd(recording::Ending ending);
  void OnExecFailed();
  // The last chance to compare device bytes.
  void OnDriverEnding();
  void OnLibraryUnloaded();
  void OnReadsForbidden();

  // The API, and `attach`.

  // The process has run for a while, so the kernel's high-water mark says nothing until it moves.
  void OnStartedLate();
  // The watch is about to stop. A copy that is alive now has no end that could make it a brief one.
  void OnStopping();
  // The program wants its findings so far, or is about to kill itself, so the recording must be up
  // to date.
  void OnQuestion();
  // The user wants to know where the memory is now.
  void OnAccountWanted();
  // For long work of the caller's, which is none of the program's time.
  void WhilePaused(absl::FunctionRef<void()> work);
  struct Totals {
    uint64_t blocks_seen = 0;
    uint64_t collected_bytes = 0;
    uint64_t collected_stacks = 0;
  };
  Totals totals() const;

  // A row for the report's coverage.
  void Note(std::string_view what, bool observed, std::string_view why);
  StackId CaptureStack();
  ProgramTime Now();

  const recording::Options& options() const;
  const BlockTable& blocks() const;
  const Samples& samples() const;
  Snapshots snapshots();
  // The events of scopes and labels, and those of GPUs. The second are made at the first call, so
  // that a program without a GPU pays nothing.
  Annotations& annotations();
  Devices& devices();
  // For the records that one hook keeps by itself.
  recording::Writer& writer();

 private:
  std::unique_ptr<Core> core_;
};

}  // namespace whoholds::tracker
