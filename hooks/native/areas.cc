#include "hooks/native/areas.h"

#include <link.h>

#include <string_view>

#include "hooks/torch/rtti.h"
#include "platform/linux/processor.h"
#include "platform/regions.h"
#include "recording/known_libraries.h"

namespace whoholds::hooks::native {
namespace {

using platform::Region;
using platform::ThreadState;

// Not measured, so only good for a label.
constexpr uint64_t kUsualThreadLocals = 4 * kKiB;

struct Paint {
  Area::Kind kind = Area::kOther;
  const ThreadState* thread = nullptr;

  Paint Advanced(uint64_t /*bytes*/) const { return *this; }
  friend bool operator==(Paint, Paint) = default;
};
using Canvas = tracker::IntervalMap<Paint>;

// Reading a device's memory may have effects.
bool IsScanned(const Region& region) {
  return region.readable && !region.shared && (region.writable || region.inode == 0) &&
         (!region.name.starts_with("/dev/") || region.name.starts_with("/dev/zero")) &&
         !region.name.starts_with("[v");
}

// libc keeps the stacks of ended threads. Each has the thread's record near its top.
std::optional<uint64_t> ThreadRecordAtTopOf(Range stack) {
  constexpr uint64_t kSearched = 4 * kKiB;
  const auto words = torch::Words<kSearched / 8>(stack.end - kSearched);
  for (size_t i = 0; i + 3 <= words.size(); ++i) {
    if (const auto record = platform::processor::ThreadRecordShownBy(
            stack.end - kSearched + (i * 8), std::span(words).subspan(i).first<3>())) {
      return record;
    }
  }
  return std::nullopt;
}

void PaintStacks(Range region, bool is_stack, std::span<const ThreadState> threads,
                 bool has_all_threads, Canvas& canvas) {
  bool in_use = false;
  uint64_t lowest = region.end;
  for (const ThreadState& thread : threads) {
    in_use |= region.Contains(thread.control_block);
    if (region.Contains(thread.at.sp)) lowest = std::min(lowest, thread.stack_from);
  }
  if (is_stack && lowest != region.end) {
    canvas.Erase({region.begin, RoundDown(lowest, 8)});
  } else if (is_stack && has_all_threads && !in_use) {
    if (const auto top = ThreadRecordAtTopOf(region)) canvas.Erase({region.begin, *top});
  }
  for (const ThreadState& thread : threads) {
    if (region.Contains(thread.at.sp)) {
      canvas.Assign(region.Clip({RoundDown(thread.stack_from, 8), region.end}),
                    {Area::kStack, &thread});
    } else if (region.Contains(thread.control_block)) {
      canvas.Assign(region.Clip(platform::processor::ThreadLocalsAt(thread.control_block,
                                                                    kUsualThreadLocals)),
                    {Area::kThreadLocals, &thread});
    }
  }
}

}  // namespace

bool IsUserModule(const platform::Module& module) {
  return !known::IsInstalledLibrary(module.name);
}

std::vector<Area> ListAreas(const tracker::BlockTable& blocks, std::span<const ThreadState> threads,
                            bool has_all_threads, absl::FunctionRef<bool(Range)> has_small_blocks) {
  Canvas canvas;
  const std::vector<Region> regions = platform::ListRegions();
  for (size_t i = 0; i < regions.size(); ++i) {
    const Region& region = regions[i];
    if (!IsScanned(region)) continue;
    const bool is_heap = region.name == "[heap]" || has_small_blocks(region.range);
    canvas.Assign(region.range, {is_heap ? Area::kHeap : Area::kOther});
    // The kernel joins neighbouring mappings, so one region may be several things.
    for (const auto& [range, place] : blocks.MappingsIn(region.range)) {
      if (!has_small_blocks(range)) canvas.Assign(range, {Area::kOther});
    }
    const bool has_guard =
        i > 0 && !regions[i - 1].readable && regions[i - 1].range.end == region.range.begin;
    const bool is_stack = region.name == "[stack]" || (has_guard && !is_heap && region.inode == 0);
    if (!is_heap || is_stack) PaintStacks(region.range, is_stack, threads, has_all_threads, canvas);
    if (const auto module = platform::ModuleAt(region.range.begin)) {
      const Range data = region.range.Clip(module->range.WholePages());
      canvas.Assign(data, {IsUserModule(*module) ? Area::kUserGlobals : Area::kLibraryGlobals});
      if (module->dynamic == _DYNAMIC) canvas.Erase(data);
    }
  }
  for (const auto& [id, block] : blocks.all()) {
    if (!block->IsMapping() && !block->moving)
      canvas.Erase({RoundDown(block->address, 8), RoundUp(block->address + block->size, 8)});
  }
  std::vector<Area> areas;
  for (const auto& [range, paint] : canvas.In({0, UINT64_MAX}))
    areas.push_back({range, paint.kind, paint.thread});
  return areas;
}

}  // namespace whoholds::hooks::native
