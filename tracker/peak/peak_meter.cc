#include "tracker/peak/peak_meter.h"

#include "platform/exclusive.h"
#include "platform/memory.h"
#include "platform/modules.h"
#include "recording/format/series.h"

namespace whoholds::tracker {
namespace {

constexpr Nanoseconds kSampleInterval = 20 * kMillisecond;
// A peak lasts until memory falls by this much. Copies into pages that were already resident, as by
// load_state_dict, then belong to it wherever among them the first reading fell.
constexpr uint64_t kLevel = kMiB;
// After this many releases below the peak, as in a training loop, small ones are asked about less.
constexpr uint64_t kSettledAfter = 256;
constexpr size_t kMostVacated = 512;
// More than an allocator puts between two blocks, so that neighbours make one range.
constexpr uint64_t kLargestPadding = 256;

// For all but file mappings, which the file table scans.
void AskResidency(MemoryReader& reader, Block& block, uint64_t process_resident) {
  uint64_t& resident = block.resident.own;
  // Asking about a vast reservation would take long and find next to nothing.
  if (block.moving || block.size > (4 * process_resident) + kGiB) return;
  if (!block.IsMapping()) {
    if (resident < block.size) resident = reader.ResidencyOf(block, block.Whole()).Bytes();
    return;
  }
  resident = 0;
  if (block.pool) return;
  for (const Range piece : block.links().pieces)
    resident += reader.ResidencyOf(block, piece).Bytes();
}

// The quick question fails for a range that is partly unmapped.
uint64_t ResidentPrivateBytes(MemoryReader& reader, Range range) {
  using Probe = platform::Residency::Probe;
  const platform::Residency pages = reader.ResidencyOf(range, Probe::kAnonymous);
  return pages.known() ? pages.Bytes() : reader.ResidencyOf(range, Probe::kMapped).PrivateBytes();
}

}  // namespace

// A peak that is higher by less than this is not worth a reading.
uint64_t PeakMeter::Step() const {
  return std::clamp(hint_ / 256, kMiB, std::max(context_.options.min_finding / 2, kMiB));
}

bool PeakMeter::HasMarkRisen() { return context_.machine.HighWaterHint() >= hint_ + Step(); }

// Asking is a system call, and a peak that is this little higher is not worth one.
uint64_t PeakMeter::LeastRelease() const {
  const uint64_t finding = context_.options.min_finding;
  const uint64_t most = std::min(4 * kMiB, finding / 2);
  return calm_asks_ < kSettledAfter ? std::clamp(hint_ / 128, most / 8, most) : most;
}

bool PeakMeter::ReleaseWithoutAsking(uint64_t bytes) {
  if (level_for_ != 0 || released_ + bytes >= LeastRelease()) return false;
  released_ += bytes;
  Released(bytes);
  return true;
}

PeakMeter::Due PeakMeter::DueBeforeRelease(uint64_t bytes) {
  if (level_for_ != 0 && bytes >= level_for_) return Due::kRequired;
  released_ += bytes;
  if (bytes != 0 && released_ < LeastRelease()) return Due::kNo;
  const uint64_t finding = context_.options.min_finding;
  released_ = 0;
  ++calm_asks_;
  if (HasMarkRisen()) return Due::kRequired;
  // A hint that stands above our peak, as it may after exec or after large work of ours, says
  // nothing about the next one.
  const bool blind = hint_ > most_resident_ + code_ + (4 * Step());
  if (bytes >= finding && blind) return Due::kRequired;
  if ((blind || bytes >= finding / 2) && context_.governor.Allows(Job::kExtraReading, {}, bytes))
    return Due::kExtra;
  return DueByTime();
}

PeakMeter::Due PeakMeter::DueBeforeResize(uint64_t size) {
  return released_ + size < LeastRelease() ? DueByTime() : DueBeforeRelease(0);
}

PeakMeter::Due PeakMeter::DueByTime() {
  if (small_growth_ >= std::max(kMiB, hint_ / 32)) {
    small_growth_ = 0;
    if (HasMarkRisen()) return Due::kRequired;
  }
  const ProgramTime now = context_.clock.Recent();
  // A chart of the run so far needs no more points than this.
  const Nanoseconds interval = std::clamp(context_.AgeAt(now) / 32, kSampleInterval, kSecond);
  if (now < sampled_at_ + interval) return Due::kNo;
  sampled_at_ = now;
  return context_.governor.Allows(Job::kTimeline) ? Due::kForTimeline : Due::kNo;
}

PeakMeter::Due PeakMeter::DueAtSleep() {
  if (HasMarkRisen()) return Due::kRequired;
  return context_.governor.Allows(Job::kTimeline) ? Due::kForTimeline : Due::kNo;
}

void PeakMeter::Vacated(Range addresses) {
  if (vacated_.size() < kMostVacated) {
    vacated_.Assign({addresses.begin, addresses.end + kLargestPadding}, {});
  }
}

uint64_t PeakMeter::VacantBytes() {
  uint64_t bytes = 0;
  for (const auto& [range, vacant] : vacated_.In({0, UINT64_MAX})) {
    uint64_t taken = 0;
    for (const auto& part : blocks_.HeapBlocksIn(range)) taken += part.range.size();
    if (taken + (range.size() / 8) >= range.size()) continue;
    const auto mappings = blocks_.MappingsIn(range);
    const bool remapped =
        platform::ModuleAt(range.begin) || platform::ModuleAt(range.end - kLargestPadding - 1) ||
        std::ranges::any_of(mappings, [](const auto& part) { return !part.value.block->pool; });
    const uint64_t resident = remapped ? 0 : ResidentPrivateBytes(context_.reader, range);
    if (resident < range.size() / 8) {
      vacated_.Erase(range);
    } else {
      bytes += SaturatingSub(resident, taken);
    }
  }
  return bytes;
}

// Code is what the kernel counts of files, less the mapped data. True if that took a scan.
bool PeakMeter::UpdateCode(const platform::ProcessMemory& memory) {
  code_ = files_.HasMappings() ? std::min(code_, memory.file) : memory.file;
  file_at_scan_ = files_.HasMappings() ? std::min(file_at_scan_, memory.file) : memory.file;
  if (memory.Total() <= most_resident_ + code_ ||
      memory.file < file_at_scan_ + std::max(kMiB, memory.Total() / 32)) {
    return false;
  }
  const Task task(context_);
  ScanFiles(memory);
  return true;
}

void PeakMeter::ScanFiles(const platform::ProcessMemory& memory) {
  mapped_twice_ = files_.ScanAll();
  code_ = SaturatingSub(memory.file, files_.MappedResidentBytes());
  file_at_scan_ = memory.file;
}

std::optional<PeakMeter::Reading> PeakMeter::Measure(Due due) {
  if (due == Due::kNo) return std::nullopt;
  std::optional<platform::ProcessMemory> memory;
  uint64_t vacant = 0;
  {
    Task task(context_);
    if (due != Due::kRequired)
      task.ChargeTo(due == Due::kExtra ? Job::kExtraReading : Job::kTimeline);
    hint_ = context_.machine.HighWaterHint();
    memory = context_.reader.ReadProcessMemory();
    // Below the peak without brief copies, the costly query could update neither that nor the peak.
    if (memory && !vacated_.empty() &&
        memory->Total() > context_.writer.header().peak.without_passing_copies) {
      vacant = VacantBytes();
    }
  }
  sampled_at_ = measured_at_ = context_.clock.Now();
  if (!memory) {
    context_.Note("residency", false, "/proc/self/status could not be read");
    return std::nullopt;
  }
  const recording::BytesByMemory kernel = {memory->private_bytes, memory->file, memory->shared};
  AddToTimeline({context_.clock.RecentOnMachine(), kernel});
  recording::PeakState& peak = context_.writer.header().peak;
  small_growth_ = 0;
  const bool is_scanned = UpdateCode(*memory);
  const uint64_t resident = memory->Total() - code_;
  const uint64_t in_use = SaturatingSub(resident, vacant);
  // Running new code writes to some of its data, which makes no new peak either.
  const uint64_t for_code = SaturatingSub(code_, code_at_peak_) / 16;
  // Nor does a loop that comes back to its high with a few more pages.
  const uint64_t for_loop = has_fallen_ ? std::min(most_resident_ / 256, Step()) : 0;
  const bool rises = resident > most_resident_ + std::max(for_code, for_loop) || peak.serial == 0;
  const uint64_t most_before = most_resident_;
  if (rises) {
    if (peak.without_passing_copies != 0)
      peak.without_passing_copies =
          SaturatingSub(peak.without_passing_copies + code_, code_at_peak_);
    peak.kernel = kernel;
    most_resident_ = resident;
    has_fallen_ = false;
    code_at_peak_ = code_;
    context_.later_file_bytes = 0;
  }
  context_.NoteHighWater(*memory);
  Reading reading{.memory = *memory,
                  .in_use = std::min(in_use, most_resident_) + code_at_peak_,
                  .without_code = std::min(resident, most_resident_)};
  const bool is_new_peak = rises && in_use > most_in_use_;
  if (is_new_peak) {
    if (in_use >= most_in_use_ + kLevel) calm_asks_ = 0;
    // Memory that creeps up would otherwise be read at every MiB that is released.
    if (level_for_ == 0 || in_use >= most_in_use_ + Step()) level_for_ = kLevel;
    most_in_use_ = in_use;
    ++peak.serial;
  }
  if (in_use + kLevel < most_in_use_) level_for_ = 0;
  has_fallen_ |= resident + Step() < most_resident_;
  if (level_for_ != 0) peak.time = measured_at_;
  if (!rises) return reading;

  const uint64_t growth = SaturatingSub(resident, attributed_at_);
  // Growth by a thirty-second is always attributed, if only in haste.
  const bool is_allowed = is_new_peak && growth >= std::min(kMiB, memory->Total() / 32) &&
                          context_.governor.Allows(Job::kAttribution, {}, growth);
  reading.is_attributed = is_allowed || growth >= memory->Total() / 32;
  if (reading.is_attributed) {
    attributed_at_ = resident;
    Task task(context_, is_allowed ? std::optional(Job::kAttribution) : std::nullopt);
    task.Count({.items = 2 * blocks_.all().size()});
    platform::ShareOwnDescriptors([&] {
      if (!is_scanned) ScanFiles(*memory);
      peak.mapped_twice = mapped_twice_;
      Attribute(memory->Total(), !is_allowed);
    });
    // Code that passed for mapped data until this scan must not hide a later rise.
    const uint64_t code =
        std::min(SaturatingSub(code_, code_at_peak_), SaturatingSub(resident, most_before));
    code_at_peak_ += code;
    reading.without_code = most_resident_ -= code;
    most_in_use_ = std::min(most_in_use_, most_resident_);
  }
  return reading;
}

// Returns the bytes that no block accounts for.
uint64_t PeakMeter::UpdateBlocks(uint64_t resident, ProgramTime born_after) {
  uint64_t attributed = 0;
  for (const auto& [id, block] : blocks_.all()) {
    if (block->file == nullptr && (block->born > born_after || block->IsMapping()))
      AskResidency(context_.reader, *block, resident);
    if (block->memory < Memory::kPinned)
      attributed += block->resident.own + block->resident.written;
  }
  return SaturatingSub(resident, attributed);
}

void PeakMeter::Attribute(uint64_t resident, bool in_haste) {
  recording::PeakState& peak = context_.writer.header().peak;
  // If the new blocks explain the growth, the old ones have not filled up.
  if (!in_haste || UpdateBlocks(resident, attributed_when_) > unattributed_ + (resident / 64))
    unattributed_ = UpdateBlocks(resident, {});
  attributed_when_ = measured_at_;
  peak.attributed = {};
  ++peak.attribution_serial;
  for (const auto& [id, block] : blocks_.all()) {
    recording::AllocationSiteRecord& site = blocks_.SiteOf(block->stack);
    if (std::exchange(site.attribution_serial, peak.attribution_serial) !=
        peak.attribution_serial) {
      site.at_peak = {};
    }
    const recording::BytesByMemory bytes = block->ResidentByKind();
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      site.at_peak[kind] += bytes[kind];
      peak.attributed[kind] += bytes[kind];
    }
  }
}

void PeakMeter::AddToTimeline(const recording::TimelineSample& sample) {
  if (timeline_ == nullptr) {
    timeline_ = context_.writer.Append(recording::TimelineRecord{.interval = kSampleInterval});
  }
  recording::AddSample(sample, timeline_->samples, timeline_->count, timeline_->interval);
}

}  // namespace whoholds::tracker
