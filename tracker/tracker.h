// The events that hooks report, and what each does to the allocation graph.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/annotations.h"
#include "tracker/blocks/block_table.h"
#include "tracker/blocks/file_table.h"
#include "tracker/blocks/stack_table.h"
#include "tracker/copies/content_search.h"
#include "tracker/copies/history.h"
#include "tracker/copies/provenance.h"
#include "tracker/holders/holder_log.h"
#include "tracker/job/job_log.h"
#include "tracker/peak/peak_meter.h"

namespace whoholds::tracker {

struct Mapping {
  int descriptor = -1;  // Negative for anonymous memory.
  uint64_t offset = 0;
  bool shared = false;
  bool writable = false;
  bool reservation = false;  // Address space that an allocator will hand out later.
};

class Devices;
class Tracker;

// What the hooks know of interpreters and frameworks.
struct Runtimes {
  ScriptFrames* script = nullptr;
  // Hears of each module when a stack first passes through it.
  void (*notice)(Tracker&, const platform::Module&) = nullptr;
  // Asked after each event whether the interpreter should be called on. If so, `call` follows, once
  // the shim's lock is released.
  bool (*wants_call)(Tracker&) = nullptr;
  void (*call)() = nullptr;
};

// Not thread-safe: see session.h.
class Tracker {
 public:
  Tracker(recording::Options options, std::vector<std::string> command, PointerFilter& filter,
          Runtimes runtimes);
  ~Tracker();

  // Makes this process's recording, at the start and again in a forked child. Returns 0 or an
  // errno.
  int Open();
  bool stopped() const { return context_.writer.stopped(); }
  Context& context() { return context_; }
  HolderLog& holders() { return holders_; }
  Annotations& annotations() { return annotations_; }
  Place Locate(uint64_t address) const { return blocks_.Locate(address); }
  const BlockTable& blocks() const { return blocks_; }
  // Made at the first call, so that a program without a GPU pays nothing.
  Devices& devices();
  JobLog& job() { return job_; }

  // Where the host called from, for the events that follow.
  void SetCaller(platform::Registers caller);

  void OnAllocate(Range addresses, Allocator allocator);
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

  void OnCopy(uint64_t destination, uint64_t source, uint64_t size);
  void OnTensorCopy(uint64_t destination, uint64_t source, Layout layout, const Shape& shape);
  // `offset` is empty for a pipe or a socket.
  void OnRead(Range addresses, int descriptor, std::optional<uint64_t> offset);
  void OnSmallReads(int descriptor, uint64_t bytes);

  // A block of the program's own allocator. False if it lies in a device's memory or a mapped file.
  bool OnDeclare(Range addresses);
  // Frees each declared block that starts there. False if there is none.
  bool OnDeclaredFree(Range addresses);
  // The program wants its findings so far, so the recording must be up to date.
  void OnQuestion();

  // The program is about to sleep for that long, or to be killed.
  void OnRest(Nanoseconds duration);
  void OnEnd(recording::Ending ending);
  // The last chance to compare device bytes.
  void OnDriverEnding();
  void OnExecFailed() { context_.writer.header().ending = recording::Ending::kUnknown; }
  void OnLibraryUnloaded() { stacks_.ForgetAddresses(); }

  // A row for the report's coverage.
  void Note(std::string_view what, bool observed, std::string_view why);

  StackId CaptureStack();

 private:
  friend class Devices;
  friend class DeviceLedger;

  Block& AddBlock(Block block);
  void RemoveBlock(Block& block);
  // For memory that the driver or torch's pool takes back.
  void Release(Block& block);
  void ForgetDevices();
  void ClearWay(Range addresses, bool for_mapping);
  void Unmap(Range addresses, bool settle);
  void AddCopy(Place destination, Place source, uint64_t to_size, std::optional<Layout> layout,
               DType type, const Shape& shape);
  void BeforeRelease(uint64_t bytes);
  void Look(bool measure, ContentSearch::Occasion occasion, Nanoseconds rest = 0);
  void RaiseFloor(uint64_t resident, Nanoseconds now);
  void Tick();
  void Peek();

  Context context_;
  std::vector<std::string> command_;
  Runtimes runtimes_;
  StackTable stacks_;
  FileTable files_{context_};
  BlockTable blocks_;
  Provenance provenance_{context_, files_};
  ContentSearch search_{context_, blocks_, provenance_};
  PeakMeter meter_{context_, blocks_, files_};
  HolderLog holders_{context_, blocks_, files_};
  Annotations annotations_{context_, blocks_};
  LagHistory lag_;
  std::unique_ptr<Devices> devices_;
  JobLog job_{context_, blocks_, files_};
  platform::Registers caller_;
  absl::flat_hash_map<std::string, std::string> notes_;
  uint64_t searched_peak_ = 0;  // Its serial.
  Nanoseconds next_peek_ = 0;
  Budget rest_budget_{50 * kMillisecond, 0.003};
};

}  // namespace whoholds::tracker
