#include "platform/memory.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include "platform/exclusive.h"
#include "platform/linux/entered_thread.h"
#include "platform/linux/proc_files.h"
#include "platform/linux/signal_safety.h"
#include "platform/linux/syscall.h"

namespace whoholds::platform {
namespace {

constinit uint64_t extra_calls = 0;

// Of pages whose bytes are 0, 1 or 2: how many have that bit.
uint64_t CountPages(std::span<const uint8_t> pages, uint8_t bit) {
  constexpr uint64_t kEachByte = 0x0101010101010101U;
  uint64_t count = 0;
  for (; pages.size() >= 8; pages = pages.subspan(8)) {
    uint64_t word = 0;
    __builtin_memcpy(&word, pages.data(), 8);
    count += ((word & (kEachByte * bit)) * kEachByte) >> 56;
  }
  for (const uint8_t page : pages) count += page & bit;
  return count / bit;
}

// For gVisor, and for Linux before 4.5, whose status has only the total.
ProcessMemory SplitByMapping(uint64_t total) {
  ProcessMemory memory;
  for (const MappingCounts& mapping : CountByMapping(extra_calls)) {
    if (mapping.backing == MappingCounts::Backing::kFile) memory.file += mapping.resident;
    if (mapping.backing == MappingCounts::Backing::kSharedMemory) memory.shared += mapping.resident;
  }
  memory.private_bytes = SaturatingSub(total, memory.file + memory.shared);
  return memory;
}

// For the versions of gVisor that have nothing else.
bool ReadThroughFile(std::span<const Range> pieces, char* out) {
  bool is_read = false;
  WithOwnDescriptors([&] {
    const Descriptor file("/proc/thread-self/mem", O_RDONLY);
    if (file.error() != 0) return;
    extra_calls += 8 + pieces.size();
    is_read = std::ranges::all_of(pieces, [&](Range piece) {
      return Syscall(SYS_pread64, file.get(), std::exchange(out, out + piece.size()), piece.size(),
                     piece.begin) == static_cast<int64_t>(piece.size());
    });
  });
  return is_read;
}

}  // namespace

std::optional<ProcessMemory> ReadProcessMemory() {
  constexpr uint64_t kCallsPerPage = 80;
  std::optional<ProcessMemory> memory;
  WithOwnDescriptors([&] {
    const ThreadStatus status;
    if (!status.Field("\nVmRSS:")) return;
    extra_calls += status.file_size() / kSmallestPage * kCallsPerPage;
    CheckCaughtSignals(status.Field("\nSigCgt:", 16).value_or(UINT64_MAX));
    const auto bytes = [&](std::string_view name) { return status.Field(name).value_or(0) * kKiB; };
    memory = !status.Field("\nRssAnon:") ? SplitByMapping(bytes("\nVmRSS:"))
                                         : ProcessMemory{.private_bytes = bytes("\nRssAnon:"),
                                                         .file = bytes("\nRssFile:"),
                                                         .shared = bytes("\nRssShmem:")};
    memory->high_water = std::max(bytes("\nVmHWM:"), bytes("\nVmRSS:"));
  });
  return memory;
}

uint64_t TakeExtraCalls() { return std::exchange(extra_calls, 0); }

// gVisor has no page map, and its mincore calls every mapped page resident.
bool CanTellPages() {
  static constinit std::optional<bool> can;
  const auto look_up = [](const char* path) {
    struct stat info{};
    return Syscall(SYS_newfstatat, AT_FDCWD, path, &info, 0);
  };
  if (!can) can = look_up("/proc/self/pagemap") != -ENOENT || look_up("/proc/self/smaps") != 0;
  return *can;
}

uint64_t HighWaterHint() {
  rusage usage{};
  Syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_maxrss * kKiB;
}

// The process writes to itself, and only to `out`. The kernel pins the pages of the remote side,
// which is slow for many pieces and would copy those that a forked child shares. So the pieces are
// the local side.
bool ReadMemory(std::span<const Range> pieces, void* out) {
  std::array<iovec, 256> local;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  while (!pieces.empty()) {
    const size_t count = std::min(pieces.size(), local.size());
    iovec remote{out, 0};
    for (size_t i = 0; i < count; ++i) {
      local[i] = {reinterpret_cast<void*>(pieces[i].begin), pieces[i].size()};
      remote.iov_len += pieces[i].size();
    }
    const int64_t read =
        Syscall(SYS_process_vm_writev, EnteredThreadId(), local.data(), count, &remote, 1, 0);
    if (read == -ENOSYS) return ReadThroughFile(pieces, static_cast<char*>(out));
    if (read != static_cast<int64_t>(remote.iov_len)) return false;
    out = static_cast<char*>(out) + read;
    pieces = pieces.subspan(count);
  }
  return true;
}

// The kernel refuses to pin a device's pages.
bool ReadGuessedMemory(Range piece, void* out) {
  const iovec local{out, piece.size()};
  const iovec remote{reinterpret_cast<void*>(piece.begin), piece.size()};
  const int64_t read = Syscall(SYS_process_vm_readv, EnteredThreadId(), &local, 1, &remote, 1, 0);
  if (read == -ENOSYS) return ReadThroughFile({&piece, 1}, static_cast<char*>(out));
  return read == static_cast<int64_t>(piece.size());
}

bool CanReadMemory() {
  const char probe = 1;
  char copy = 0;
  return ReadMemory(Range::At(&probe, 1), &copy) && ReadGuessedMemory(Range::At(&probe, 1), &copy);
}

bool IsReadable(uint64_t address) {
  // The kernel loads the mask before it looks at the invalid first argument.
  return address >= kSmallestPage &&
         Syscall(SYS_rt_sigprocmask, ~0, RoundDown(address, 8), nullptr, 8) != -EFAULT;
}

Residency::Residency(Range range, Probe probe)
    : range_(range), pages_(range.WholePages().size() / PageSize(), kAbsent) {
  if (!CanTellPages()) {
    known_ = AskMappings();
    return;
  }
  known_ = probe == Probe::kAnonymous ? AskCore() : AskPageMap(probe);
  if (!known_) std::ranges::fill(pages_, kAbsent);
  if (probe != Probe::kAnonymous) file_pages_ = CountPages(pages_, kFile);
  resident_pages_ = file_pages_ + CountPages(pages_, kPrivate);
}

bool Residency::AskCore() {
  const Range whole = range_.WholePages();
  if (Syscall(SYS_mincore, whole.begin, whole.size(), pages_.data()) != 0) return false;
  // The other bits are reserved. A loop of fixed length is one that compilers vectorise.
  constexpr size_t kStep = 32;
  std::span<uint8_t> rest = pages_;
  for (; rest.size() >= kStep; rest = rest.subspan(kStep)) {
    for (uint8_t& page : rest.first<kStep>()) page &= kPrivate;
  }
  for (uint8_t& page : rest) page &= kPrivate;
  return true;
}

bool Residency::AskPageMap(Probe probe) {
  constexpr uint64_t kPresentBit = uint64_t{1} << 63;
  constexpr uint64_t kFileBit = uint64_t{1} << 61;
  constexpr uint64_t kExclusiveBit = uint64_t{1} << 56;
  const uint64_t wanted = kPresentBit | (probe >= Probe::kExclusive ? kExclusiveBit : 0);
  size_t done = 0;
  WithOwnDescriptors([&] {
    const Descriptor file("/proc/thread-self/pagemap", O_RDONLY);
    std::optional<Descriptor> parents;
    if (probe == Probe::kNotParents)
      parents.emplace(("/proc/" + std::to_string(Syscall(SYS_getppid)) + "/pagemap").c_str(),
                      O_RDONLY);
    std::array<uint64_t, 2048> entries;    // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<uint64_t, 2048> of_parent;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    while (done < pages_.size()) {
      const size_t count = std::min(entries.size(), pages_.size() - done);
      const auto read = [&](const Descriptor& map, uint64_t* out) {
        const uint64_t offset = ((range_.begin / PageSize()) + done) * 8;
        return Syscall(SYS_pread64, map.get(), out, count * 8, offset) ==
               static_cast<int64_t>(count * 8);
      };
      if (!read(file, entries.data())) return;
      if (parents && read(*parents, of_parent.data())) {
        for (size_t i = 0; i < count; ++i) {
          if ((of_parent[i] & wanted) != kPresentBit) entries[i] |= kExclusiveBit;
        }
      }
      std::transform(entries.begin(), entries.begin() + count, pages_.begin() + done,
                     [wanted](uint64_t entry) {
                       if ((entry & wanted) != wanted) return kAbsent;
                       return (entry & kFileBit) != 0 ? kFile : kPrivate;
                     });
      done += count;
    }
  });
  return done == pages_.size();
}

bool Residency::AskMappings() {
  const Range whole = range_.WholePages();
  uint64_t mapped = 0;
  for (const MappingCounts& mapping : CountByMapping(extra_calls)) {
    const Range part = whole.Clip(mapping.range);
    if (part.empty()) continue;
    mapped += part.size();
    const bool is_private = mapping.backing == MappingCounts::Backing::kNone;
    uint64_t count = part.size() / PageSize();
    // Reading a mapping that lacks this little can bring in no more.
    const uint64_t size = mapping.range.size();
    if (mapping.resident + (size / 16) >= size) {
      std::fill_n(&pages_[(part.begin - whole.begin) / PageSize()], count,
                  is_private ? kPrivate : kFile);
    } else {
      count = count * (mapping.resident / PageSize()) / (size / PageSize());
    }
    resident_pages_ += count;
    if (!is_private) file_pages_ += count;
  }
  return mapped == whole.size();
}

bool Residency::Covers(Range part) const {
  if (!range_.Contains(part)) return false;
  if (resident_pages_ == pages_.size()) return true;
  const uint64_t base = range_.begin / PageSize();
  for (uint64_t page = part.begin / PageSize(); page * PageSize() < part.end; ++page) {
    if (pages_[page - base] == kAbsent) return false;
  }
  return true;
}

}  // namespace whoholds::platform
