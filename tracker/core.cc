#include "tracker/core.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "platform/exclusive.h"
#include "platform/memory.h"
#include "tracker/account/glibc_heap.h"
#include "tracker/blocks/callers.h"
#include "tracker/device/devices.h"

namespace whoholds::tracker {
namespace {

// Live copies are compared again this often, a part of them at a time.
constexpr Nanoseconds kRecheckInterval = kSecond;
constexpr Nanoseconds kCostOfOneRecheck = 20 * kMillisecond;

// Tells those who follow the growth of small objects and blocks. Imports are left out of it.
void CountSmall(Core& core, StackId stack, int64_t bytes) {
  if (bytes > 0) core.logs->meter.AddedSmall(bytes);
  const StackTable::Traits& traits = core.stacks.TraitsOf(stack);
  if (!traits.IsInImport())
    core.logs->job.groups().OnSmall(bytes, traits.maker == Maker::kInterpreter);
}

bool IsOwnArena(const Core& core, const Block& block) {
  return block.IsArena() && !core.blocks.IsInherited(block) &&
         core.stacks.TraitsOf(block.stack).maker == Maker::kInterpreter;
}

// What a block takes of its allocator. Those other than glibc's have four sizes for each power of
// two.
uint64_t Footprint(const Core& core, uint64_t size) {
  return core.stacks.malloc_path().empty()
             ? glibc::ChunkSize(size)
             : RoundUp(size, std::max<uint64_t>(std::bit_floor(size) / 4, 16));
}

// The last step, once nothing of the block's bytes is of any more use.
void Remove(Core& core, Block& block) {
  Logs& logs = *core.logs;
  // An edge may reach across a mapping's holes.
  logs.provenance.Overwritten(block, {0, UINT64_MAX});
  if (block.file != nullptr) core.files.RemoveMapping(block);
  core.routine.OnRemoved(block);
  logs.search.Remove(block);
  logs.holders.OnRemoved(block);
  if (logs.devices && block.memory >= Memory::kPinned) logs.devices->OnBlockRemoved(block);
  logs.job.OnRemoved(block);
  if (IsOwnArena(core, block)) CountSmall(core, block.stack, -static_cast<int64_t>(block.size));
  core.blocks.Remove(block);
}

// A forked child has no use of its parent's GPUs.
void ForgetDeviceBlocks(Core& core) {
  std::vector<Block*> gone;
  for (const auto& [id, block] : core.blocks.all()) {
    if (block->IsOnDevice() || block->allocator == Allocator::kDriver) gone.push_back(block.get());
  }
  for (Block* block : gone) core.Release(*block, block->Whole(), Core::Exit::kMissed);
}

// We also keep what the peak would be without copies that have not lasted yet. Analysis reports
// such a copy only if it raised the peak well above that.
void NotePeakWithoutBriefCopies(Core& core, uint64_t resident, ProgramTime now) {
  uint64_t& most = core.context.writer.header().peak.without_passing_copies;
  if (resident <= most) return;
  const uint64_t brief =
      core.logs->provenance.YoungBytes(now) + core.logs->search.UndecidedBytes(now);
  most = std::max(most, SaturatingSub(resident, brief));
}

void AfterReading(Core& core, const PeakMeter::Reading& reading) {
  Logs& logs = *core.logs;
  const ProgramTime now = core.context.clock.Now();
  NotePeakWithoutBriefCopies(core, reading.in_use, now);
  const uint64_t live = logs.holders.schedule().live_bytes() + logs.job.groups().small_bytes();
  logs.highs.Add(core.context, {now, reading.without_code, live, core.stacks.Last()});
  logs.account.AfterReading(reading);
}

// A reading may open many files, and one helper task serves for them all.
void WithReading(Core& core, PeakMeter::Due due, absl::FunctionRef<void()> meanwhile) {
  if (due == PeakMeter::Due::kNo) return meanwhile();
  core.routine.EnterAll();
  platform::ShareOwnDescriptors([&] {
    const std::optional<PeakMeter::Reading> reading = core.logs->meter.Measure(due);
    meanwhile();
    if (reading) AfterReading(core, *reading);
  });
}

}  // namespace

Logs::Logs(Core& core)
    : provenance(core.context, core.files),
      search(core.context, core.blocks, provenance),
      meter(core.context, core.blocks, core.files),
      account(core),
      holders(core.context, core.blocks, core.files),
      job(core.context, core.blocks, core.files, core.handover),
      next_recheck(core.context.opened + kRecheckInterval) {}

Logs::~Logs() = default;

Core::Core(Tracker& tracker, recording::Options options, std::vector<std::string> command,
           PointerFilter& filter, Runtimes runtimes, Machine& machine)
    : tracker(tracker),
      context(std::move(options), machine),
      command(std::move(command)),
      runtimes(runtimes),
      filter(filter),
      blocks(context, filter),
      samples(context, filter) {
  context.scratch.SetHeap(runtimes.set_large_work);
}

int Core::Open() {
  const std::string forked_from = context.writer.name();
  const bool had_devices = logs && logs->devices;
  // The parent goes on with the old records, so nothing may point into them.
  is_fork = std::exchange(logs, nullptr) != nullptr;
  context.reader.SetDevice(nullptr);
  routine.Forget();
  blocks.Inherit();
  samples.Inherit();
  files.Inherit();

  std::string host = platform::HostName();
  std::ranges::replace(host, '/', '_');
  if (const int error = context.Open(host); error != 0) return error;
  std::string texts = host + '\0' + platform::WorkingDirectory() + '\0' + forked_from;
  for (const std::string& argument : command) texts += '\0' + argument;
  context.writer.Append(recording::ProcessRecord{}, texts);
  context.NotePrivacy();
  torn_fork.Prepare(context, host);

  logs = std::make_unique<Logs>(*this);
  if (had_devices) ForgetDeviceBlocks(*this);
  context.can_compare = context.options.verify != recording::Verify::kOff;
  if (context.can_compare && !platform::CanReadMemory()) {
    context.can_compare = false;
    context.Note(
        "bytes", false,
        "the system forbids process_vm_readv or process_vm_writev, so no copy could be confirmed");
  }
  if (!platform::CanTellPages()) {
    context.Note("pages", false,
                 "this system, like gVisor, counts resident memory only for whole mappings, so a "
                 "block in a partly used one gets its share, and is not searched by content; pages "
                 "that were written in a mapped file or after a fork are not told apart");
    context.Note("peak", false,
                 "this system has no high-water mark for one program, so a high between two "
                 "measurements may be missed");
  }
  return 0;
}

Block& Core::Add(Block block) {
  // Staging buffers and loaded kernels, which are nothing that the program can drop.
  block.pool |= logs->devices && block.memory < Memory::kPinned && IsDriversOwn(stacks.LastCalls());
  return Follow(std::move(block));
}

Block& Core::Follow(Block block) {
  Block& added = blocks.Add(std::move(block));
  routine.OnAdded(added);
  if (added.file != nullptr) files.AddMapping(added);
  logs->search.Add(added);
  logs->holders.OnAdded(added);
  if (!added.pool && !added.IsOnDevice()) AfterRise(added.size);
  if (added.size >= context.options.min_finding / 2) logs->job.groups().OnOtherWork();
  if (IsOwnArena(*this, added)) CountSmall(*this, added.stack, static_cast<int64_t>(added.size));
  return added;
}

void Core::AddSample(Range addresses, uint64_t stands_for) {
  ReleaseSample(addresses.begin);  // One that was freed by a call that no hook saw.
  Tick();
  const Samples::Sample sample{
      .stack = CaptureStack(StackTable::Use::kHint),
      .size = addresses.size(),
      .bytes = stands_for * Footprint(*this, addresses.size()) / addresses.size()};
  samples.Add(addresses.begin, sample);
  AfterRise(sample.bytes);
  CountSmall(*this, sample.stack, static_cast<int64_t>(sample.bytes));
}

void Core::ReleaseSample(uint64_t address) {
  const Samples::Sample* found = samples.Find(address);
  if (found == nullptr) return;
  const Samples::Sample sample = *found;
  if (!sample.is_inherited) {
    // It makes no copy go, so there is nothing to search for.
    WithReading(*this, logs->meter.DueBeforeRelease(sample.bytes), [] {});
    logs->account.BeforeFall(sample.bytes);
    logs->meter.Released(sample.bytes);
    CountSmall(*this, sample.stack, -static_cast<int64_t>(sample.bytes));
  }
  samples.Remove(address);
}

void Core::Discard(Block& block, Range offsets) {
  if (block.file != nullptr) files.BeforeDrop(block, offsets);
  logs->provenance.Dying(block, offsets);
}

void Core::Release(Block& block, Range offsets, Exit exit) {
  WHOHOLDS_ASSERT(block.IsMapping() || offsets == block.Whole());
  if (exit == Exit::kSeen && offsets == block.Whole()) {
    routine.OnFreeing(block);
    logs->holders.OnFreeing(block);
    logs->job.OnFreeing(block);
    if (block.IsInHostHeap()) logs->account.OnFreed(block);
  }
  if (exit == Exit::kMissed) {
    logs->provenance.Overwritten(block, offsets);
  } else if (!block.IsInHostHeap()) {
    Discard(block, offsets);
  } else if (logs->provenance.Freed(block)) {
    logs->meter.Vacated(block.AddressesOf(offsets));
  }
  if (!block.IsMapping() || block.moving || blocks.Punch(block, offsets)) Remove(*this, block);
}

void Core::ClearWay(Range addresses, bool for_mapping) {
  for (const auto& [range, place] : blocks.HeapBlocksIn(addresses))
    Release(*place.block, place.block->Whole(), Exit::kMissed);
  if (!for_mapping) return;
  for (const auto& [range, place] : blocks.MappingsIn(addresses))
    Release(*place.block, Range::Of(place.offset, range.size()), Exit::kMissed);
}

void Core::AddCopy(Place destination, Place source, uint64_t size, std::optional<Layout> layout,
                   DType type, const Shape& shape) {
  if (destination.block == nullptr) return;
  const Range to = Range::Of(destination.offset, size);
  const Range from = Range::Of(source.offset, layout ? layout->SourceSpan() : size);
  if (destination == source && !layout) return;
  if (source.block == nullptr || !source.block->Whole().Contains(from) ||
      !destination.block->Whole().Contains(to)) {
    if (!layout || layout->FillsDestination()) logs->provenance.Overwritten(*destination.block, to);
    return;
  }
  CopyEdge edge{.source = source.block,
                .destination = destination.block,
                .from = from,
                .to = to,
                .stack = CaptureStack()};
  if (layout && layout->IsCast()) edge.relation |= recording::kCast;
  if (layout && layout->IsReordered()) edge.relation |= recording::kReordered;
  edge.layout = std::move(layout);
  logs->provenance.Copied(std::move(edge), type, shape);
  Tick();
}

void Core::AfterRise(uint64_t bytes) {
  logs->account.OnAdded(bytes);
  logs->meter.Added(bytes);
}

void Core::BeforeFree(const Block& block) {
  logs->holders.BeforeFree(block);
  BeforeFall(block.size, logs->search.CanSpare(block));
}

void Core::BeforeFall(uint64_t bytes, bool can_spare) {
  PeakMeter::Due due = logs->meter.DueBeforeRelease(bytes);
  const bool waits = can_spare && logs->search.MayWait(context.clock.Recent()) &&
                     !logs->holders.schedule().HasBeenNearLimit() &&
                     context.scopes_counting_brief_copies == 0;
  if (waits || logs->holders.IsCollecting()) {
    // Either way, a new peak is left for the next release.
    WithReading(*this, due, [&] {
      if (!waits)
        logs->search.Consider(ContentSearch::Occasion::kCollection, false, annotations.HasScopes(),
                              context.clock.Now());
    });
    logs->has_put_off_peak = logs->searched_peak != context.writer.header().peak.serial;
  } else {
    // Until they are searched, young blocks count as possible copies in the last reading.
    if (std::exchange(logs->has_put_off_peak, false)) due = PeakMeter::Due::kRequired;
    Examine(due, ContentSearch::Occasion::kRelease);
  }
  logs->account.BeforeFall(bytes);
  logs->meter.Released(bytes);
}

void Core::Examine(PeakMeter::Due due, ContentSearch::Occasion occasion, Nanoseconds ahead) {
  WithReading(*this, due, [&] {
    const ProgramTime now = context.clock.Now();
    // A peak that a timed sample found is still unsearched when the first release comes.
    const uint64_t peak = context.writer.header().peak.serial;
    const bool is_new_peak = std::exchange(logs->searched_peak, peak) != peak;
    if (context.scopes_counting_brief_copies > 0) ahead = std::max(ahead, kLasting);
    logs->search.Consider(occasion, is_new_peak, annotations.HasScopes(), now + ahead);
  });
}

void Core::Tick() {
  const PeakMeter::Due due = logs->meter.DueByTime();
  if (due == PeakMeter::Due::kNo) return;
  WithReading(*this, due, [] {});
  const ProgramTime now = context.clock.Now();
  if (now < logs->next_recheck || !context.can_compare || !logs->provenance.HasEdges()) return;
  logs->next_recheck = now + kRecheckInterval;
  if (!context.governor.Allows(Job::kRecheck)) return;
  Task task(context, Job::kRecheck);
  platform::ShareOwnDescriptors([&] { RecheckCopies(task); });
}

void Core::RecheckCopies(Task& task, Nanoseconds ahead) {
  if (!context.can_compare) return;
  const Nanoseconds enough = CostOf(task.work()) + kCostOfOneRecheck;
  logs->provenance.Recheck([&] { return CostOf(task.work()) < enough; },
                           context.clock.Now() + ahead);
  logs->next_recheck = context.clock.Now() + kRecheckInterval;
}

StackId Core::CaptureStack(StackTable::Use use) {
  const auto notice = [&](const platform::Module& module) {
    if (runtimes.notice != nullptr) runtimes.notice(tracker, module);
  };
  const std::optional<StackId> known = routine.TakeStack();
  const StackId stack =
      known ? *known : stacks.Capture(caller, annotations.ScopesHere(), notice, use);
  logs->account.OnStack(stack);
  return stack;
}

Devices& Core::EnsureDevices() {
  if (!logs->devices) {
    logs->devices = std::make_unique<Devices>(*this);
    context.reader.SetDevice(logs->devices.get());
  }
  return *logs->devices;
}

}  // namespace whoholds::tracker
