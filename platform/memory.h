// What is resident in this process, and reads that cannot fault. Call only inside RunExclusive.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "platform/range.h"

namespace whoholds::platform {

// The kernel's count of resident bytes. A file mapped twice counts twice.
struct ProcessMemory {
  uint64_t private_bytes = 0;
  uint64_t file = 0;
  uint64_t shared = 0;
  uint64_t high_water = 0;

  uint64_t Total() const { return private_bytes + file + shared; }
};
std::optional<ProcessMemory> ReadProcessMemory();

// Resident bytes of the shim's own heap and stacks.
uint64_t ShimResidentBytes();

// A cheap figure that rises whenever the high-water mark does. It may start above the mark, since
// it survives exec.
uint64_t HighWaterHint();

// Copies the pieces, one after another, to `out`. False if any byte is unreadable. It brings absent
// pages in, so ask Residency first.
bool ReadMemory(std::span<const Range> pieces, void* out);
inline bool ReadMemory(Range piece, void* out) { return ReadMemory({&piece, 1}, out); }

// The same for an address that may be anything. It also fails on a device's memory, such as a
// GPU's registers, where a read may have effects. It is slower, and may copy a page that is shared
// with a forked process.
bool ReadGuessedMemory(Range piece, void* out);

// Whether the system lets those two work at all.
bool CanReadMemory();

// False where the system says how much of a mapping is resident, but not which pages. Residency
// then covers only mappings that are nearly all resident, and asking may take milliseconds.
bool CanTellPages();

// What the readings since the last call cost beyond the usual, in plain system calls.
uint64_t TakeExtraCalls();

// Whether the word at `address` can be loaded now. Safe outside RunExclusive too.
bool IsReadable(uint64_t address);

// Which pages of a range this process has resident.
class Residency {
 public:
  enum class Probe : uint8_t {
    kAnonymous,   // Private memory only. Needs no descriptor; the shared zero page counts.
    kMapped,      // Any memory. Tells a file's pages from their private copies.
    kExclusive,   // Only pages that nothing else maps, which leaves out the zero page.
    kNotParents,  // Those, and the pages that the parent process no longer has.
  };

  Residency(Range range, Probe probe);
  // Private memory that is known to be resident.
  explicit Residency(Range range)
      : range_(range),
        pages_(range.WholePages().size() / PageSize(), kPrivate),
        resident_pages_(pages_.size()),
        known_(true) {}

  // False if the system would not say; then no page counts as resident.
  bool known() const { return known_; }
  bool Covers(Range part) const;
  uint64_t BytesIn(Range part) const {
    part = part.Clip(range_);
    if (resident_pages_ == pages_.size()) return part.size();
    uint64_t bytes = 0;
    for (uint64_t page = part.begin / PageSize(); page * PageSize() < part.end; ++page) {
      if (pages_[page - (range_.begin / PageSize())] != kAbsent)
        bytes += part.Clip(Range::Of(page * PageSize(), PageSize())).size();
    }
    return bytes;
  }
  uint64_t Bytes() const { return std::min(resident_pages_ * PageSize(), range_.size()); }
  double Share() const {
    return pages_.empty() ? 0 : static_cast<double>(resident_pages_) / pages_.size();
  }
  uint64_t PrivateBytes() const { return SaturatingSub(resident_pages_, file_pages_) * PageSize(); }

  // Calls `visit(Range)` for each run of resident pages that belong to a file or shared memory.
  template <typename Visit>
  void ForEachFileRun(Visit visit) const {
    const uint64_t base = RoundDown(range_.begin, PageSize());
    for (auto it = pages_.begin(); (it = std::find(it, pages_.end(), kFile)) != pages_.end();) {
      const auto end = std::find_if(it, pages_.end(), [](uint8_t page) { return page != kFile; });
      visit(Range::Of(base + ((it - pages_.begin()) * PageSize()), (end - it) * PageSize()));
      it = end;
    }
  }

 private:
  static constexpr uint8_t kAbsent = 0, kPrivate = 1, kFile = 2;

  bool AskCore();
  bool AskPageMap(Probe probe);
  bool AskMappings();

  Range range_;
  std::vector<uint8_t> pages_;
  uint64_t resident_pages_ = 0;
  uint64_t file_pages_ = 0;
  bool known_ = false;
};

}  // namespace whoholds::platform
