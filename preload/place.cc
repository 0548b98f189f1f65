#include "preload/place.h"

#include <algorithm>
#include <optional>
#include <span>

#include "platform/exclusive.h"
#include "platform/regions.h"
#include "recording/installed_paths.h"
#include "tracker/blocks/file_table.h"

namespace whoholds::preload {
namespace {

using platform::Region;
using recording::Memory;
using tracker::Block;
using tracker::CopyEdge;

static_assert(WHOHOLDS_MEMORY_FILE == static_cast<int>(Memory::kFile) &&
              WHOHOLDS_MEMORY_DEVICE == static_cast<int>(Memory::kDevice));

void Store(const std::string& text, std::span<char> out) {
  out[text.copy(out.data(), out.size() - 1)] = '\0';
}

Memory KindOf(const Region& region) {
  const bool has_file =
      recording::IsAbsolutePath(region.name) && !region.name.starts_with("/dev/zero") &&
      !region.name.starts_with("/anon_hugepage") && !region.name.starts_with("/SYSV");
  if (!region.shared) return has_file ? Memory::kFile : Memory::kPrivate;
  const bool is_memory =
      !has_file || (region.writable && platform::IsSharedMemoryPath(region.name));
  return is_memory ? Memory::kShared : Memory::kFile;
}

// The kernel splits a mapping wherever a part of it was given other advice or protection.
std::optional<Region> RegionFrom(uint64_t address) {
  std::optional<Region> found;
  for (const Region& region : platform::ListRegions()) {
    if (!region.readable && !region.writable) continue;
    if (region.range.Contains(address)) {
      found = region;
    } else if (found && found->range.end == region.range.begin && found->inode == region.inode &&
               found->shared == region.shared &&
               (region.inode == 0 || found->offset + found->range.size() == region.offset)) {
      found->range.end = region.range.end;
    }
  }
  return found;
}

void CountPages(Range range, bool may_be_written, whoholds_place& place) {
  platform::ShareOwnDescriptors([&] {
    for (uint64_t at = RoundDown(range.begin, kGiB); at < range.end; at += kGiB) {
      const platform::Residency pages(range.Clip(Range::Of(at, kGiB)),
                                      platform::Residency::Probe::kMapped);
      place.resident += pages.Bytes();
      if (may_be_written) place.written += std::min(pages.PrivateBytes(), pages.Bytes());
    }
  });
}

const CopyEdge* EdgeInto(const Block& block, uint64_t offset) {
  const auto next = block.links().copied_in.upper_bound(offset);
  if (next != block.links().copied_in.end() && next->second->to.Contains(offset))
    return next->second;
  const auto scattered = std::ranges::find_if(
      block.links().scattered_in, [&](const CopyEdge* edge) { return edge->to.Contains(offset); });
  return scattered != block.links().scattered_in.end() ? *scattered : nullptr;
}

void DescribeSource(const Block& block, uint64_t offset, whoholds_place& place) {
  if (const CopyEdge* edge = EdgeInto(block, offset); edge != nullptr && !edge->presumed) {
    const uint64_t skipped = edge->IsPlain() ? offset - edge->to.begin : 0;
    place.source =
        reinterpret_cast<const void*>(edge->source->address + edge->from.begin + skipped);
    place.converted = edge->IsPlain() ? 0 : 1;
  }
  if (const auto* part = block.links().origins.Find(offset)) {
    const tracker::Origin origin = part->value.Advanced(offset - part->range.begin);
    Store(origin.file->path, place.source_file);
    place.source_offset = origin.offset;
    place.converted |= origin.converted ? 1 : 0;
  }
}

}  // namespace

tracker::Place OwnBlockAt(const tracker::Tracker& tracker, uint64_t address) {
  const tracker::Place place = tracker.blocks().Locate(address);
  return place.block == nullptr || place.block->pool || place.block->IsArena() ? tracker::Place{}
                                                                               : place;
}

bool DescribePlace(const tracker::Tracker* tracker, uint64_t address, uint64_t size,
                   whoholds_place& place) {
  const Block* around = tracker != nullptr ? tracker->blocks().Locate(address).block : nullptr;
  const auto [block, offset] =
      tracker != nullptr ? OwnBlockAt(*tracker, address) : tracker::Place{};
  place = {.size = sizeof place};
  if (block != nullptr) {
    place.block = reinterpret_cast<const void*>(block->address);
    place.block_size = block->size;
    DescribeSource(*block, offset, place);
    if (size == 0) size = block->size - offset;
  }
  const auto clipped = [&](uint64_t end) {
    return Range::Of(address, size == 0 ? end - address : std::min(size, end - address));
  };
  // Only the driver knows these two kinds, and neither is ever paged out.
  if (around != nullptr &&
      (around->memory == Memory::kDevice || around->memory == Memory::kPinned)) {
    place.memory = static_cast<uint32_t>(around->memory);
    place.resident = place.bytes = clipped(around->address + around->size).size();
    return true;
  }
  const std::optional<Region> region = RegionFrom(address);
  if (!region) return false;
  const Range range = clipped(region->range.end);
  const Memory memory = KindOf(*region);
  place.bytes = range.size();
  CountPages(range, memory == Memory::kFile, place);
  place.memory = static_cast<uint32_t>(place.written == place.bytes ? Memory::kPrivate : memory);
  if (memory == Memory::kFile) {
    Store(region->name, place.file);
    // Windows does not tell where in its file a view begins, but the hook saw it.
    place.file_offset = block != nullptr && block->file != nullptr
                            ? block->file_offset + offset
                            : region->offset + (address - region->range.begin);
  }
  return true;
}

}  // namespace whoholds::preload
