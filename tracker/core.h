// The tracker's parts, and the one path by which a block enters them, leaves them, and goes through
// a fork. Only the tracker includes this.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tracker/account/account.h"
#include "tracker/account/samples.h"
#include "tracker/blocks/file_table.h"
#include "tracker/blocks/stack_table.h"
#include "tracker/context.h"
#include "tracker/copies/content_search.h"
#include "tracker/copies/history.h"
#include "tracker/copies/provenance.h"
#include "tracker/events.h"
#include "tracker/holders/holder_log.h"
#include "tracker/job/job_log.h"
#include "tracker/job/torn_fork.h"
#include "tracker/peak/peak_meter.h"
#include "tracker/routine.h"

namespace whoholds::tracker {

// All that belongs to one recording. A forked child starts with a new one, so a part that is added
// here needs no code for forks.
struct Logs {
  explicit Logs(Core& core);
  ~Logs();

  Provenance provenance;
  ContentSearch search;
  PeakMeter meter;
  Account account;
  HolderLog holders;
  JobLog job;
  LagHistory lag;
  HighsHistory highs;
  std::unique_ptr<Devices> devices;
  uint64_t searched_peak = 0;  // Its serial.
  bool has_put_off_peak = false;
  ProgramTime next_recheck;
};

struct Core {
  // Whether the bytes can still be read as they go.
  enum class Exit : uint8_t { kSeen, kMissed };

  Core(Tracker& tracker, recording::Options options, std::vector<std::string> command,
       PointerFilter& filter, Runtimes runtimes, Machine& machine);

  int Open();

  // The three steps of a block's life.
  Block& Add(Block block);
  // The same for one that was allocated before this event.
  Block& Follow(Block block);
  // The bytes are about to go, but the block stays.
  void Discard(Block& block, Range offsets);
  // Only a mapping can be released in part. The block goes once nothing is left of it.
  void Release(Block& block, Range offsets, Exit exit);

  // A small block that stands for that many bytes of them.
  void AddSample(Range addresses, uint64_t stands_for);
  void ReleaseSample(uint64_t address);

  Place Locate(uint64_t address) {
    routine.Enter(Range::Of(address, 1));
    return blocks.Locate(address);
  }
  // Whatever is still on record there was released by a call that no hook saw.
  void ClearWay(Range addresses, bool for_mapping);
  // Without a layout it is a plain copy, byte for byte.
  void AddCopy(Place destination, Place source, uint64_t size, std::optional<Layout> layout = {},
               DType type = DType::kUnknown, const Shape& shape = {});

  // Resident memory is about to fall by that much, so this may be the peak. `can_spare` is whether
  // the search by content can do without those bytes.
  void BeforeFall(uint64_t bytes, bool can_spare = false);
  void BeforeFree(const Block& block);
  void AfterRise(uint64_t bytes);
  // Reads resident memory if it is due, and searches for copies. Live blocks are sure to live for
  // `ahead` more.
  void Examine(PeakMeter::Due due, ContentSearch::Occasion occasion, Nanoseconds ahead = 0);
  // Keeps the recording fresh for a kill, which gives no warning.
  void Tick();
  void RecheckCopies(Task& task, Nanoseconds ahead = 0);

  StackId CaptureStack(StackTable::Use use = StackTable::Use::kBlock);
  Devices& EnsureDevices();

  Tracker& tracker;
  Context context;
  std::vector<std::string> command;
  Runtimes runtimes;
  PointerFilter& filter;  // The addresses whose `free` the tracker hears of.
  platform::Registers caller;
  bool is_fork = false;

  // A forked child inherits these, as it does the memory that they describe.
  BlockTable blocks;
  Samples samples;
  StackTable stacks{context, runtimes.script};
  FileTable files{context};
  Annotations annotations{context, blocks};
  ObjectGroups::Handover handover;
  TornFork torn_fork;
  Routine routine{*this};

  std::unique_ptr<Logs> logs;
};

}  // namespace whoholds::tracker
