#include "tracker/tracker.h"

#include "platform/exclusive.h"
#include "platform/memory.h"
#include "recording/secrets/secrets.h"
#include "tracker/blocks/callers.h"
#include "tracker/device/devices.h"

namespace whoholds::tracker {
namespace {

using Occasion = ContentSearch::Occasion;

constexpr Nanoseconds kPeekInterval = kSecond;
constexpr Nanoseconds kLongestPeek = 20 * kMillisecond;

}  // namespace

Tracker::Tracker(recording::Options options, std::vector<std::string> command,
                 PointerFilter& filter, Runtimes runtimes)
    : context_{.options = std::move(options)},
      command_(recording::MaskCommand(std::move(command))),
      runtimes_(runtimes),
      stacks_(context_, runtimes.script),
      blocks_(context_, filter) {}

Tracker::~Tracker() = default;

Devices& Tracker::devices() {
  if (!devices_) context_.device_reader = (devices_ = std::make_unique<Devices>(*this)).get();
  return *devices_;
}

// A forked child has no use of its parent's GPUs.
void Tracker::ForgetDevices() {
  if (!std::exchange(devices_, nullptr)) return;
  context_.device_reader = nullptr;
  std::vector<Block*> gone;
  for (const auto& [id, block] : blocks_.all()) {
    if (block->IsOnDevice() || block->allocator == Allocator::kDriver) gone.push_back(block.get());
  }
  for (Block* block : gone) RemoveBlock(*block);
}

int Tracker::Open() {
  const std::string forked_from = context_.writer.name();
  if (!forked_from.empty()) {
    provenance_.LeaveRecording();
    blocks_.LeaveRecording();
    files_.LeaveRecording();
    search_.LeaveRecording();
    meter_.LeaveRecording();
    holders_.LeaveRecording();
    ForgetDevices();
    notes_.clear();
    lag_ = {};
    context_.writer = {};
  }
  const recording::Options& options = context_.options;
  const Nanoseconds now = context_.clock.Now();
  const recording::Header header{.pid = platform::ProcessId(),
                                 .parent_pid = platform::ParentProcessId(),
                                 .started = platform::Now(),
                                 .last_event = now,
                                 .min_size = options.min_size,
                                 .min_finding = options.min_finding,
                                 .verify = static_cast<uint32_t>(options.verify)};
  std::string host = platform::HostName();
  std::ranges::replace(host, '/', '_');
  const int error =
      context_.writer.Open(options.output, host + "-" + std::to_string(header.pid), header);
  if (error != 0) return error;
  std::string texts = host + '\0' + platform::WorkingDirectory() + '\0' + forked_from;
  for (const std::string& argument : command_) texts += '\0' + argument;
  context_.writer.Append(recording::ProcessRecord{}, texts);
  job_.OnOpened();

  next_peek_ = now + kPeekInterval;
  context_.can_compare = options.verify != recording::Verify::kOff;
  if (context_.can_compare && !platform::CanReadMemory()) {
    context_.can_compare = false;
    Note("bytes", false, "the system forbids process_vm_readv, so no copy could be confirmed");
  }
  return 0;
}

void Tracker::SetCaller(platform::Registers caller) {
  caller_ = caller;
  lag_.Update(context_);
  context_.writer.header().last_event = context_.clock.Now();
}

void Tracker::OnAllocate(Range addresses, Allocator allocator) {
  // An allocator that is built on another reports the same block again.
  if (Block* inner = blocks_.HeapBlockAt(addresses.begin);
      inner != nullptr && inner->allocator < allocator && inner->size >= addresses.size()) {
    inner->allocator = allocator;
    blocks_.Publish(*inner);
    return;
  }
  ClearWay(addresses, false);
  Tick();
  AddBlock({.address = addresses.begin,
            .size = addresses.size(),
            .stack = CaptureStack(),
            .allocator = allocator});
}

void Tracker::OnFree(uint64_t address) {
  Block* block = blocks_.HeapBlockAt(address);
  if (block == nullptr) return;
  BeforeRelease(block->size);
  holders_.OnFreeing(*block);
  job_.OnFreeing(*block);
  if (provenance_.Freed(*block)) meter_.Vacated(block->AddressesOf(block->Whole()));
  RemoveBlock(*block);
}

void Tracker::OnMap(Range addresses, const Mapping& mapping) {
  ClearWay(addresses, true);
  Tick();
  Block block{.address = addresses.begin,
              .size = addresses.size(),
              .stack = CaptureStack(),
              .memory = mapping.shared ? Memory::kShared : Memory::kPrivate,
              .allocator = Allocator::kMmap};
  if (mapping.descriptor < 0) {
    block.pool = mapping.reservation;
  } else if (!platform::IdentifyFile(mapping.descriptor)) {
    block.pool = true;  // A device: reading it may have effects.
  } else if (!mapping.shared || !mapping.writable ||
             !platform::IsSharedMemoryPath(platform::PathOf(mapping.descriptor))) {
    block.memory = Memory::kFile;
    block.file = files_.Find(mapping.descriptor);
    block.file_offset = mapping.offset;
    block.writes_file = mapping.shared && mapping.writable;
  }
  Block& added = AddBlock(std::move(block));
  if (added.file != nullptr) provenance_.Mapped(added);
  job_.OnMapped(added, mapping.descriptor);
}

void Tracker::OnStorageMapped(uint64_t address) {
  Block* block = blocks_.Locate(address).block;
  if (block == nullptr || !block->IsMapping()) return;
  block->allocator = Allocator::kTorchMmap;
  blocks_.Publish(*block);
}

void Tracker::OnUnmap(Range addresses) { Unmap(addresses.WholePages(), true); }

void Tracker::Unmap(Range addresses, bool settle) {
  const auto parts = blocks_.MappingsIn(addresses);
  if (settle && !parts.empty()) BeforeRelease(addresses.size());
  for (const auto& [range, place] : parts) {
    Block& block = *place.block;
    const Range offsets = Range::Of(place.offset, range.size());
    if (settle) {
      if (block.file != nullptr) files_.BeforeDrop(block, offsets);
      provenance_.Dying(block, offsets);
      if (offsets == block.Whole()) holders_.OnFreeing(block);
    } else {
      provenance_.Overwritten(block, offsets);
    }
    if (blocks_.Punch(block, offsets)) RemoveBlock(block);
  }
}

void Tracker::OnDiscard(Range addresses) {
  auto parts = blocks_.HeapBlocksIn(addresses);
  std::ranges::copy(blocks_.MappingsIn(addresses), std::back_inserter(parts));
  if (!parts.empty()) BeforeRelease(addresses.size());
  for (const auto& [range, place] : parts) {
    Block& block = *place.block;
    if (block.IsOnDevice()) continue;
    const Range offsets = Range::Of(place.offset, range.size());
    if (block.file != nullptr) files_.BeforeDrop(block, offsets);
    provenance_.Dying(block, offsets);
    block.resident = {};
  }
}

BlockId Tracker::BeforeReallocate(uint64_t address) {
  Block* block = blocks_.HeapBlockAt(address);
  if (block == nullptr) return {};
  if (meter_.DueBeforeRelease(0)) Look(true, Occasion::kRelease);
  blocks_.Lift(*block);
  return block->id;
}

BlockId Tracker::BeforeRemap(Range addresses, bool stays_mapped) {
  const auto [block, offset] = blocks_.Locate(addresses.begin);
  if (block == nullptr || !block->IsMapping()) return {};
  const bool whole = offset == 0 && block->links().pieces.size() == 1 &&
                     block->links().pieces[0] == block->Whole() &&
                     RoundUp(block->size, kPageSize) == addresses.WholePages().size();
  if (whole && !stays_mapped) {
    blocks_.Lift(*block);
    return block->id;
  }
  // The part that moves becomes a mapping of its own.
  Block part{.address = addresses.begin,
             .size = addresses.size(),
             .stack = block->stack,
             .memory = block->memory,
             .allocator = block->allocator,
             .moving = true,
             .pool = block->pool,
             .writes_file = block->writes_file,
             .file = block->file,
             .file_offset = block->file_offset + offset};
  const BlockId id = AddBlock(std::move(part)).id;
  if (!stays_mapped) OnUnmap(addresses);
  return id;
}

void Tracker::AfterMove(BlockId id, Range addresses) {
  Block* block = blocks_.Find(id);
  if (block == nullptr || !block->moving) return;  // The id may be from an earlier session.
  if (addresses.empty()) addresses = block->AddressesOf(block->Whole());
  provenance_.Overwritten(*block, {addresses.size(), block->size});
  ClearWay(addresses, block->IsMapping());
  if (addresses.size() > block->size) block->born = context_.clock.Now();
  const uint64_t old_size = block->size;
  blocks_.Land(*block, addresses);
  holders_.OnResized(*block, old_size);
  if (addresses.empty()) {
    RemoveBlock(*block);
  } else {
    search_.Add(*block);
  }
}

void Tracker::OnCopy(uint64_t destination, uint64_t source, uint64_t size) {
  AddCopy(blocks_.Locate(destination), blocks_.Locate(source), size, std::nullopt, DType::kUnknown,
          {});
}

void Tracker::OnTensorCopy(uint64_t destination, uint64_t source, Layout layout,
                           const Shape& shape) {
  layout.Simplify();
  const DType type = layout.destination_type;
  const uint64_t size = layout.DestinationSpan();
  // A small tensor that is broadcast fills its destination, as a constant does.
  const bool is_fill =
      layout.SourceBytes() <
      std::min(context_.options.min_size, layout.Elements() * SizeOf(layout.source_type));
  const Place from = is_fill ? Place{} : blocks_.Locate(source);
  const bool plain = layout.IsLinear() && !layout.IsCast();
  AddCopy(blocks_.Locate(destination), from, size,
          plain ? std::nullopt : std::optional(std::move(layout)), type, shape);
}

void Tracker::AddCopy(Place destination, Place source, uint64_t to_size,
                      std::optional<Layout> layout, DType type, const Shape& shape) {
  if (destination.block == nullptr) return;
  const Range to = Range::Of(destination.offset, to_size);
  const Range from = Range::Of(source.offset, layout ? layout->SourceSpan() : to_size);
  if (destination == source && !layout) return;
  if (source.block == nullptr || !source.block->Whole().Contains(from) ||
      !destination.block->Whole().Contains(to)) {
    if (!layout || layout->FillsDestination()) provenance_.Overwritten(*destination.block, to);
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
  provenance_.Copied(std::move(edge), type, shape);
  Tick();
}

void Tracker::OnRead(Range addresses, int descriptor, std::optional<uint64_t> offset) {
  const auto [block, at] = blocks_.Locate(addresses.begin);
  File* file = offset ? files_.Find(descriptor) : nullptr;
  if (block == nullptr || block->pool) {
    if (file != nullptr) files_.ReadInSmallPieces(*file, addresses.size());
    return;
  }
  const Range offsets = Range::Of(at, addresses.size()).Clip(block->Whole());
  if (file != nullptr) {
    provenance_.Read(*block, offsets, {file, *offset}, CaptureStack());
  } else {
    provenance_.Overwritten(*block, offsets);
  }
  Tick();
}

void Tracker::OnSmallReads(int descriptor, uint64_t bytes) {
  const auto identity = platform::IdentifyFile(descriptor);
  if (!identity || identity->size < 4 * bytes) return;
  if (File* file = files_.Find(descriptor)) files_.ReadInSmallPieces(*file, bytes);
}

void Tracker::OnRest(Nanoseconds duration) {
  if (!rest_budget_.Available()) return;
  Look(true, Occasion::kRest, duration);
  const Pause pause(context_.clock, &rest_budget_);
  platform::ShareOwnDescriptors([&] {
    files_.ScanAll();
    Peek();
  });
}

void Tracker::OnEnd(recording::Ending ending) {
  platform::ShareOwnDescriptors([&] {
    Look(true, Occasion::kRest);
    files_.ScanAll();
    provenance_.SettleAll();
    holders_.OnEnd();
    if (devices_) devices_->graphs().OnEnd();
  });
  context_.NoteOwnMemory();
  context_.writer.header().ending = ending;
}

void Tracker::OnDriverEnding() {
  provenance_.SettleAll(true);
  if (devices_) devices_->SetReader(nullptr);
}

void Tracker::Note(std::string_view what, bool observed, std::string_view why) {
  std::string& last = notes_[std::string(what)];
  if (last == why) return;
  last = why;
  context_.writer.Append(recording::NoteRecord{observed}, std::string(what) + '\0' + last);
}

StackId Tracker::CaptureStack() {
  return stacks_.Capture(caller_, annotations_.ScopesHere(), [&](const platform::Module& module) {
    if (runtimes_.notice != nullptr) runtimes_.notice(*this, module);
  });
}

Block& Tracker::AddBlock(Block block) {
  // Staging buffers and loaded kernels, which are nothing that the program can drop.
  block.pool |= devices_ && block.memory < Memory::kPinned && IsDriversOwn(stacks_.LastCalls());
  Block& added = blocks_.Add(std::move(block));
  if (added.file != nullptr) files_.AddMapping(added);
  search_.Add(added);
  holders_.OnAdded(added);
  return added;
}

void Tracker::Release(Block& block) {
  if (!block.IsOnDevice()) BeforeRelease(block.size);
  holders_.OnFreeing(block);
  provenance_.Dying(block, block.Whole());
  RemoveBlock(block);
}

void Tracker::RemoveBlock(Block& block) {
  provenance_.Overwritten(block, {0, UINT64_MAX});  // An edge may reach across a mapping's holes.
  if (block.file != nullptr) files_.RemoveMapping(block);
  search_.Remove(block);
  holders_.OnRemoved(block);
  if (devices_ && block.memory >= Memory::kPinned) devices_->OnBlockRemoved(block);
  job_.OnRemoved(block);
  blocks_.Remove(block);
}

// Whatever is still on record there was released by a call that no hook saw.
void Tracker::ClearWay(Range addresses, bool for_mapping) {
  for (const auto& part : blocks_.HeapBlocksIn(addresses)) RemoveBlock(*part.value.block);
  if (for_mapping) Unmap(addresses, false);
}

void Tracker::BeforeRelease(uint64_t bytes) {
  Look(meter_.DueBeforeRelease(bytes), Occasion::kRelease);
  meter_.Released(bytes);
}

void Tracker::Look(bool measure, Occasion occasion, Nanoseconds rest) {
  const auto reading = measure ? meter_.Measure() : std::nullopt;
  const Nanoseconds now = context_.clock.Now();
  if (measure && !reading) Note("residency", false, "/proc/self/status could not be read");
  recording::PeakState& peak = context_.writer.header().peak;
  // A peak that a timed sample found is still unsearched when the first release comes.
  const bool new_peak = std::exchange(searched_peak_, peak.serial) != peak.serial;
  if (context_.scopes_counting_brief_copies > 0) rest = std::max(rest, kLasting);
  search_.Consider(new_peak ? Occasion::kPeak : occasion, now + rest);
  if (reading) RaiseFloor(reading->resident, now);
}

void Tracker::RaiseFloor(uint64_t resident, Nanoseconds now) {
  uint64_t& floor = context_.writer.header().peak.without_passing_copies;
  if (resident <= floor) return;
  floor = std::max(
      floor, SaturatingSub(resident, provenance_.YoungBytes(now) + search_.UndecidedBytes(now)));
}

// Keeps the recording fresh for a kill, which gives no warning.
void Tracker::Tick() {
  if (!meter_.DueByTime()) return;
  const auto reading = meter_.Measure();
  const Nanoseconds now = context_.clock.Now();
  if (reading) RaiseFloor(reading->resident, now);
  if (now < next_peek_ || !provenance_.HasEdges() || !rest_budget_.Available()) return;
  const Pause pause(context_.clock, &rest_budget_);
  platform::ShareOwnDescriptors([&] { Peek(); });
}

void Tracker::Peek() {
  if (context_.can_compare) provenance_.Peek(kLongestPeek);
  next_peek_ = context_.clock.Now() + kPeekInterval;
}

}  // namespace whoholds::tracker
