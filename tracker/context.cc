#include "tracker/context.h"

#include <algorithm>
#include <utility>

#include "platform/memory.h"
#include "platform/process.h"
#include "recording/format/privacy_format.h"

namespace whoholds::tracker {

Context::Context(recording::Options options, Machine& machine)
    : options(std::move(options)), machine(machine), governor(NewGovernor()) {}

recording::Governor Context::NewGovernor() {
  return {options.snapshot_budget, recording::Side::kLibrary,
          [this](const recording::EffortRecord& record) { return writer.Append(record); }};
}

int Context::Open(const std::string& host) {
  writer = {};
  notes_.clear();
  foreign_high_water = 0;  // A forked child has a mark of its own.
  later_file_bytes = 0;
  governor = NewGovernor();
  constexpr Nanoseconds kOldestAtFork = 5 * kSecond;
  if (opened.IsSet()) age_at_fork_ = std::min(AgeAt(clock.Now()), kOldestAtFork);
  opened = clock.Now();
  const recording::Header header{.pid = platform::ProcessId(),
                                 .parent_pid = platform::ParentProcessId(),
                                 .started = machine.Now(),
                                 .last_event = opened,
                                 .min_size = options.min_size,
                                 .min_finding = options.min_finding,
                                 .verify = static_cast<uint32_t>(options.verify)};
  return writer.Open(options.output, host + "-" + std::to_string(header.pid), header);
}

void Context::Note(std::string_view what, bool observed, std::string_view why) {
  std::string& last = notes_[std::string(what)];
  if (last == why) return;
  last = why;
  writer.Append(recording::NoteRecord{observed}, std::string(what) + '\0' + last);
}

void Context::NotePrivacy() {
  const bool has_key = options.hash_key != recording::HashKey{};
  writer.Append(recording::PrivacyRecord{
      .program_started = program_started,
      .key_check = has_key ? recording::KeyedHash(options.hash_key, "") : 0,
      .no_mask = options.no_mask});
}

uint64_t Context::NoteOwnMemory() {
  const uint64_t bytes = machine.OwnBytes();
  writer.header().shim_bytes = std::max(writer.header().shim_bytes, bytes);
  return bytes;
}

void Context::NoteHighWater(const platform::ProcessMemory& memory) {
  recording::PeakState& peak = writer.header().peak;
  const uint64_t file_at_peak = peak.kernel[static_cast<size_t>(recording::Memory::kFile)];
  later_file_bytes = std::max(later_file_bytes, SaturatingSub(memory.file, file_at_peak));
  if (memory.high_water <= foreign_high_water) return;
  peak.high_water = std::max(peak.high_water, SaturatingSub(memory.high_water, later_file_bytes));
}

}  // namespace whoholds::tracker
