#include "platform/memory.h"

#include <array>

#include "platform/windows/assembly.h"
#include "platform/windows/commit.h"
#include "platform/windows/module_table.h"
#include "platform/windows/nt.h"
#include "platform/windows/own_pages.h"
#include "platform/windows/readable_ranges.h"

namespace whoholds::platform {

// A page can go between the look at its protection and the copy, and a file's can fail to come in.
// The copy then ends, with zero in the result's register.
extern "C" EXCEPTION_DISPOSITION whoholds_copy_faulted(EXCEPTION_RECORD* /*record*/,
                                                       void* /*frame*/, CONTEXT* context,
                                                       void* /*dispatch*/) {
  context->Rax = context->Rcx = 0;
  return ExceptionContinueExecution;
}

namespace {

struct Counters {  // VM_COUNTERS_EX2
  std::array<uint64_t, 3> address_space_and_faults{};
  uint64_t peak_working_set = 0;
  uint64_t working_set = 0;
  std::array<uint64_t, 4> pools{};
  uint64_t commit = 0;
  uint64_t peak_commit = 0;
  uint64_t private_usage = 0;
  uint64_t private_working_set = UINT64_MAX;  // Not on every system.
  uint64_t shared_commit = 0;
};

std::optional<Counters> ReadCounters() {
  constexpr int kCounters = 3;
  static constinit ULONG size = sizeof(Counters);
  constexpr ULONG kOlderSize = offsetof(Counters, private_working_set);
  for (Counters counters;; size = kOlderSize) {
    if (nt::Succeeded(
            nt::NtQueryInformationProcess(nt::Self(), kCounters, &counters, size, nullptr))) {
      return counters;
    }
    if (size == kOlderSize) return std::nullopt;
  }
}

// A read of a guard page would disarm it, and a stack that counts on it could no longer grow.
Range ReadableFrom(uint64_t address) {
  constexpr DWORD kReadable = PAGE_READONLY | PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READ |
                              PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  const MEMORY_BASIC_INFORMATION region = nt::RegionAt(address);
  const bool readable = region.State == MEM_COMMIT && (region.Protect & kReadable) != 0 &&
                        (region.Protect & PAGE_GUARD) == 0;
  return readable ? Range::At(region.BaseAddress, region.RegionSize) : Range{};
}

// One for each side of a comparison, the latest first.
constinit std::array<Range, 2> known_readable{};

Range KnownReadableFrom(uint64_t address) {
  if (!known_readable[0].Contains(address)) std::swap(known_readable[0], known_readable[1]);
  if (!known_readable[0].Contains(address)) known_readable[0] = ReadableFrom(address);
  return known_readable[0];
}

}  // namespace

void ForgetReadableRanges() { known_readable = {}; }

std::optional<ProcessMemory> ReadProcessMemory() {
  const auto counters = ReadCounters();
  if (!counters) return std::nullopt;
  // What is private and resident is committed too. The system does not tell the rest apart.
  const uint64_t own =
      std::min({counters->private_working_set, counters->commit, counters->working_set});
  return ProcessMemory{.private_bytes = own,
                       .file = counters->working_set - own,
                       .high_water = counters->peak_working_set};
}

uint64_t HighWaterHint() { return ReadCounters().value_or(Counters{}).peak_working_set; }

std::optional<Commit> ReadCommit() {
  const auto ntdll = ModuleAt(reinterpret_cast<uint64_t>(SystemLibrary()));
  const auto counters = ReadCounters();
  if (!counters || !ntdll || FindExport(*ntdll, "wine_get_version") != nullptr) return std::nullopt;
  return Commit{counters->commit, counters->peak_commit};
}

uint64_t ShimResidentBytes() {
  uint64_t bytes = 0;
  for (uint64_t at = OwnPages().begin; at < OwnPages().end;) {
    const MEMORY_BASIC_INFORMATION region = nt::RegionAt(at);
    if (region.RegionSize == 0) break;
    if (region.State == MEM_COMMIT)
      bytes += Residency(Range::Of(at, region.RegionSize), Residency::Probe::kAnonymous).Bytes();
    at += region.RegionSize;
  }
  return bytes;
}

bool ReadMemory(std::span<const Range> pieces, void* out) {
  for (Range piece : pieces) {
    while (!piece.empty()) {
      const size_t size = piece.Clip(KnownReadableFrom(piece.begin)).size();
      if (size == 0 || whoholds_guarded_copy(out, reinterpret_cast<void*>(piece.begin), size) == 0)
        return false;
      out = static_cast<char*>(out) + size;
      piece.begin += size;
    }
  }
  return true;
}

bool ReadGuessedMemory(Range piece, void* out) { return ReadMemory(piece, out); }

bool CanReadMemory() { return true; }

bool CanTellPages() { return true; }

uint64_t TakeExtraCalls() { return 0; }

bool IsReadable(uint64_t address) { return !ReadableFrom(address).empty(); }

Residency::Residency(Range range, Probe probe)
    : range_(range), pages_(range.WholePages().size() / PageSize(), kAbsent) {
  known_ = AskPageMap(probe);
  if (!known_) std::ranges::fill(pages_, kAbsent);
  resident_pages_ = pages_.size() - std::ranges::count(pages_, kAbsent);
  if (probe != Probe::kAnonymous) file_pages_ = std::ranges::count(pages_, kFile);
  // The working set has nothing to say of an address that is free.
  if (resident_pages_ == 0 && (nt::RegionAt(range.begin).State & (MEM_COMMIT | MEM_RESERVE)) == 0)
    known_ = false;
}

// This is QueryWorkingSetEx.
bool Residency::AskPageMap(Probe probe) {
  const bool exclusive = probe >= Probe::kExclusive;
  constexpr uint64_t kValidBit = 1;
  constexpr uint64_t kSharedBit = uint64_t{1} << 15;
  struct Page {
    uint64_t address;
    uint64_t bits;
  };
  std::array<Page, 2048> asked;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (size_t done = 0; done < pages_.size();) {
    const size_t count = std::min(asked.size(), pages_.size() - done);
    for (size_t i = 0; i < count; ++i)
      asked[i] = {RoundDown(range_.begin, PageSize()) + ((done + i) * PageSize()), 0};
    if (!nt::Succeeded(nt::NtQueryVirtualMemory(nt::Self(), nullptr, nt::kWorkingSet, asked.data(),
                                                count * sizeof(Page), nullptr))) {
      return false;
    }
    for (size_t i = 0; i < count; ++i, ++done) {
      const bool is_shared = (asked[i].bits & kSharedBit) != 0;
      if ((asked[i].bits & kValidBit) != 0 && !(exclusive && is_shared))
        pages_[done] = is_shared ? kFile : kPrivate;
    }
  }
  return true;
}

bool Residency::Covers(Range part) const {
  if (!range_.Contains(part)) return false;
  if (resident_pages_ == pages_.size()) return true;
  const Range whole = part.WholePages().Rebase(RoundDown(range_.begin, PageSize()), 0);
  const auto pages = std::span(pages_).subspan(whole.begin / PageSize(), whole.size() / PageSize());
  return std::ranges::find(pages, kAbsent) == pages.end();
}

}  // namespace whoholds::platform
