#include "tracker/account/survey.h"

#include <algorithm>

#include "platform/files.h"
#include "platform/modules.h"
#include "tracker/account/glibc_heap.h"
#include "tracker/account/pymalloc_pools.h"
#include "tracker/core.h"

namespace whoholds::tracker {
namespace {

using platform::Region;
using Probe = platform::Residency::Probe;

constexpr uint64_t kLargestGuard = 64 * kKiB;
constexpr uint64_t kCallsPerRegion = 2;  // What listing one costs.

bool IsVast(Range range, uint64_t process_resident) {
  return range.size() > (4 * process_resident) + (4 * kGiB);
}

class Surveyor {
 public:
  Surveyor(Core& core, ShareLog& log, Pages pages, uint64_t resident)
      : context_(core.context),
        blocks_(core.blocks),
        log_(log),
        pages_(pages),
        resident_(resident) {
    if (core.stacks.malloc_path().empty()) return;
    for (const auto& [address, sample] : core.samples.all()) foreign_samples_.push_back(address);
    std::ranges::sort(foreign_samples_);
  }

  Survey Run() && {
    const std::vector<Region> regions = context_.machine.ListRegions();
    context_.work.calls += kCallsPerRegion * regions.size();
    const Region* before = nullptr;
    for (const Region& region : regions) {
      const bool has_guard = before != nullptr && !before->readable && before->inode == 0 &&
                             before->range.end == region.range.begin &&
                             before->range.size() <= kLargestGuard;
      // A child shares whatever it cannot write.
      if (region.readable && (pages_ == Pages::kAll || region.writable)) Add(region, has_guard);
      before = &region;
    }
    AddEarlierObjects();
    return std::move(survey_);
  }

 private:
  void Add(const Region& region, bool has_guard) {
    Range rest = region.range.Clip({done_, UINT64_MAX});
    if (rest.empty()) return;
    if (region.name == "[heap]") {
      survey_.main_heap = survey_.main_heap.value_or(rest.begin);
      return;
    }
    // Only the module's range is safe to use, since another thread may be unloading it.
    // The kernel may have joined a library's zeroed data with the mapping after it.
    if (const auto module = platform::ModuleAt(rest.begin)) {
      const Range whole = module->range.WholePages();
      done_ = pages_ == Pages::kAll ? whole.end : std::min(whole.end, rest.end);
      const bool is_own = whole.Contains(reinterpret_cast<uint64_t>(&TakeSurvey));
      AddMapped({rest.begin, done_}, is_own ? Sort::kOwn : Sort::kRuntime,
                is_own ? "" : region.name, false);
      rest.begin = done_;
    }
    if (region.inode == 0) AddForeignHeaps(rest);
    const auto add_part = [&](Range part) {
      if (region.inode != 0) return AddMapped(part, Sort::kFile, region.name, region.shared);
      if (region.name == "[stack]" || (has_guard && part.begin == region.range.begin))
        return AddPrivate(part, {.sort = Sort::kRuntime, .detail = Detail::kStacks});
      if (region.writable && !IsVast(part, resident_)) AddStray(part);
    };
    if (region.inode == 0 && region.writable) {
      for (const Range heap : ThreadHeapsIn(rest)) {
        ForEachUnfollowedPart(rest.Clip({0, heap.begin}), true, add_part);
        survey_.heaps.push_back(heap);
        done_ = heap.end;
      }
    }
    ForEachUnfollowedPart(rest, true, add_part);
  }

  // A heap's header may share its page with a block, so this goes by bytes.
  std::vector<Range> ThreadHeapsIn(Range range) const {
    std::vector<Range> heaps;
    ForEachUnfollowedPart(range, false, [&](Range part) {
      if (IsVast(part, resident_)) return;
      for (uint64_t at = RoundUp(part.begin, glibc::kThreadHeapSize); at < part.end;
           at += glibc::kThreadHeapSize) {
        if (blocks_.HeapBlocksIn(Range::Of(at, 1)).empty() &&
            glibc::ArenaOfThreadHeap(context_.reader, at))
          heaps.push_back(Range::Of(at, glibc::kThreadHeapSize));
      }
    });
    return heaps;
  }

  // A preloaded malloc maps its first memory before any hook is ready.
  void AddForeignHeaps(Range range) {
    if (foreign_samples_.empty()) return;
    ForEachUnfollowedPart(range, false, [&](Range part) {
      const auto sample = std::ranges::lower_bound(foreign_samples_, part.begin);
      if (sample == foreign_samples_.end() || !part.Contains(*sample)) return;
      survey_.heaps.push_back(part);
      done_ = part.end;
    });
  }

  void ForEachUnfollowedPart(Range range, bool with_heap_blocks,
                             absl::FunctionRef<void(Range)> visit) const {
    if (range.empty()) return;
    auto followed = blocks_.MappingsIn(range);
    if (with_heap_blocks)
      std::ranges::copy(blocks_.HeapBlocksIn(range), std::back_inserter(followed));
    std::ranges::sort(followed, {}, [](const auto& part) { return part.range.begin; });
    followed.push_back({{range.end, range.end}, {}});
    for (const auto& part : followed) {
      const Range gap = range.Clip({done_, part.range.WholePages().begin});
      if (!gap.empty()) visit(gap);
      range.begin = std::max(range.begin, part.range.WholePages().end);
    }
  }

  void AddMapped(Range range, Sort sort, const std::string& path, bool is_shared) {
    // Asking about a device's pages tells nothing.
    const bool is_shared_memory =
        is_shared && (platform::IsSharedMemoryPath(path) || path.starts_with("/dev/zero"));
    if (IsVast(range, resident_) || (path.starts_with("/dev/") && !is_shared_memory)) return;
    const platform::Residency pages = context_.reader.ResidencyOf(
        range, pages_ == Pages::kAll ? Probe::kMapped : Probe::kNotParents);
    ShareKey key{.sort = is_shared_memory ? Sort::kBlocks : sort,
                 .name = log_.NameOf(is_shared_memory ? "" : path)};
    AddShare(survey_.shares, key, pages.PrivateBytes());
    key.memory = is_shared_memory ? Memory::kShared : Memory::kFile;
    AddShare(survey_.shares, key, SaturatingSub(pages.Bytes(), pages.PrivateBytes()));
  }

  void AddPrivate(Range range, const ShareKey& key) {
    AddShare(survey_.shares, key, PrivateBytesIn(context_.reader, range, pages_, resident_));
  }

  void AddStray(Range range) {
    if (!context_.started_late && context_.options.min_size < kMiB) return;
    // Blocks that malloc mapped by themselves lie among the interpreter's arenas, of a MiB each.
    for (uint64_t at = range.begin; at < range.end && context_.started_late;) {
      const Range block = Range::Of(at, glibc::MappedChunkAt(context_.reader, at));
      if (block.empty() || block.end > range.end) {
        at += kMiB;
        continue;
      }
      AddPrivate(block, {.sort = Sort::kBlocks, .detail = Detail::kEarlier});
      if (pages_ == Pages::kAll) strays_.push_back({{range.begin, at}});
      at = range.begin = block.end;
    }
    if (pages_ == Pages::kAll) strays_.push_back({range});
  }

  // The interpreter's arenas that are not followed.
  void AddEarlierObjects() {
    const pymalloc::Use use = pymalloc::EstimateUse(context_.reader, strays_);
    AddShare(survey_.shares,
             {.sort = Sort::kObjects,
              .detail = context_.started_late ? Detail::kEarlier : Detail::kNone,
              .is_estimate = true},
             use.written - use.freed);
    AddShare(survey_.shares,
             {.sort = Sort::kFreed, .detail = Detail::kPymalloc, .is_estimate = true}, use.freed);
  }

  Context& context_;
  const BlockTable& blocks_;
  ShareLog& log_;
  Pages pages_;
  uint64_t resident_;
  std::vector<uint64_t> foreign_samples_;  // Sorted. None for glibc's malloc.
  Survey survey_;
  std::vector<pymalloc::Area> strays_;
  uint64_t done_ = 0;  // All below this address is counted.
};

}  // namespace

uint64_t PrivateBytesIn(MemoryReader& reader, Range range, Pages pages, uint64_t process_resident) {
  if (range.empty() || IsVast(range, process_resident)) return 0;
  return reader.ResidencyOf(range, pages == Pages::kAll ? Probe::kAnonymous : Probe::kNotParents)
      .Bytes();
}

Survey TakeSurvey(Core& core, ShareLog& log, Pages pages, uint64_t process_resident) {
  return Surveyor(core, log, pages, process_resident).Run();
}

}  // namespace whoholds::tracker
