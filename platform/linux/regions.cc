#include "platform/regions.h"

#include <sys/mman.h>

#include <array>
#include <charconv>
#include <string_view>

#include "platform/exclusive.h"
#include "platform/files.h"
#include "platform/linux/own_pages.h"
#include "platform/linux/proc_files.h"
#include "platform/linux/syscall.h"
#include "platform/modules.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): glibc's name.
extern "C" void* __curbrk;

namespace whoholds::platform {
namespace {

std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

uint64_t Number(std::string_view text, int base) {
  uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

}  // namespace

std::vector<Region> ListRegions() {
  const std::string text = ReadWhole("/proc/thread-self/maps");
  std::vector<Region> regions;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = TakeUntil(rest, '\n');
    Region region;
    region.range.begin = Number(TakeUntil(line, '-'), 16);
    region.range.end = Number(TakeUntil(line, ' '), 16);
    const std::string_view modes = TakeUntil(line, ' ');
    region.readable = modes.starts_with('r');
    region.writable = modes.find('w') != std::string_view::npos;
    region.shared = modes.ends_with('s');
    region.offset = Number(TakeUntil(line, ' '), 16);
    TakeUntil(line, ' ');
    region.inode = Number(TakeUntil(line, ' '), 10);
    region.name = line.substr(std::min(line.find_first_not_of(' '), line.size()));
    if (!IsOwnAddress(region.range.begin)) regions.push_back(std::move(region));
  }
  return regions;
}

bool WithFileOf(const Region& region, absl::FunctionRef<void(int descriptor)> use) {
  // Asked first, since opening a device may have effects.
  const auto identity = IdentifyFile(region.name);
  if (!identity || identity->inode != region.inode) return false;
  bool used = false;
  WithOwnDescriptors([&] {
    const Descriptor file(region.name.c_str(), O_RDONLY | O_NONBLOCK);
    used = file.error() == 0;
    if (used) use(file.get());
  });
  return used;
}

void ForEachWrittenRun(Range range, absl::FunctionRef<void(Range)> visit) {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr uint64_t kFileBit = uint64_t{1} << 61;
  std::vector<Range> runs;
  const auto add = [&](Range run) {
    if (!runs.empty() && runs.back().end == run.begin) {
      runs.back().end = run.end;
    } else if (!run.empty()) {
      runs.push_back(run);
    }
  };
  uint64_t at = RoundDown(range.begin, PageSize());
  WithOwnDescriptors([&] {
    const Descriptor file("/proc/thread-self/pagemap", O_RDONLY);
    std::array<uint64_t, 2048> entries;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    while (at < range.end) {
      const uint64_t count = std::min(entries.size(), (range.WholePages().end - at) / PageSize());
      if (Syscall(SYS_pread64, file.get(), entries.data(), count * 8, at / PageSize() * 8) !=
          static_cast<int64_t>(count * 8)) {
        return;
      }
      for (uint64_t i = 0; i < count; ++i, at += PageSize()) {
        if ((entries[i] & kPresentOrSwapped) != 0 && (entries[i] & kFileBit) == 0)
          add(Range::Of(at, PageSize()));
      }
    }
  });
  add({at, range.end});
  for (const Range run : runs) visit(run.Clip(range));
}

uint64_t HeapBreak() { return reinterpret_cast<uint64_t>(__curbrk); }

std::string PathOfMalloc() {
  const auto module = ModuleAt(reinterpret_cast<uint64_t>(FindHostExport("malloc")));
  return module && FindExport(*module, "gnu_get_libc_version") == nullptr ? PathOf(*module) : "";
}

std::vector<std::string> CommandLine() {
  const std::string text = ReadWhole("/proc/thread-self/cmdline");
  std::vector<std::string> words;
  for (std::string_view rest = text; !rest.empty();) words.emplace_back(TakeUntil(rest, '\0'));
  return words;
}

void* ReserveOwnMemory(size_t size) { return MapOwnPages(size); }
void ZeroOwnMemory(void* pages, size_t size) { Syscall(SYS_madvise, pages, size, MADV_DONTNEED); }

void* MapFamilyPage() {
  // Always the same hint: only one is mapped at a time.
  static uint64_t hint = 0;
  if (hint == 0) hint = NextFileAddress();
  const int64_t address = Syscall(SYS_mmap, hint, PageSize(), PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return address < 0 ? nullptr : reinterpret_cast<void*>(address);
}

void UnmapFamilyPage(void* page) { Syscall(SYS_munmap, page, PageSize()); }

}  // namespace whoholds::platform
