#include "tracker/account/tally.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "tracker/account/glibc_heap.h"
#include "tracker/account/pymalloc_pools.h"
#include "tracker/core.h"

namespace whoholds::tracker {
namespace {

using Probe = platform::Residency::Probe;

constexpr uint64_t kNotableHeap = glibc::kThreadHeapSize / 8;

// In order of address.
std::vector<Range> HeapsOf(Core& core, const Survey& survey) {
  std::vector<Range> heaps = survey.heaps;
  // malloc gives up a thread's heap without passing a hook.
  std::erase_if(heaps, [&](Range heap) { return !core.blocks.MappingsIn(heap).empty(); });
  if (survey.main_heap) heaps.push_back({*survey.main_heap, core.context.machine.HeapBreak()});
  std::erase_if(heaps, [](Range heap) { return heap.empty(); });
  std::ranges::sort(heaps, {}, &Range::begin);
  return heaps;
}

bool IsInside(const std::vector<Range>& ranges, uint64_t address) {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &Range::begin);
  return after != ranges.begin() && std::prev(after)->Contains(address);
}

// What a sample stands for, if the blocks like it are as resident as it is.
uint64_t ResidentWeight(const Samples::Sample& sample, uint64_t resident) {
  return static_cast<uint64_t>(static_cast<double>(sample.bytes) * static_cast<double>(resident) /
                               static_cast<double>(sample.size));
}

class Measurer {
 public:
  Measurer(Core& core, ShareLog& log, const Survey& survey, Pages pages, uint64_t resident)
      : core_(core), log_(log), pages_(pages), resident_(resident), heaps_(HeapsOf(core, survey)) {}

  Measured Run() && {
    for (const Range heap : heaps_) {
      heap_pages_.push_back(core_.context.reader.ResidencyOf(
          heap, pages_ == Pages::kAll ? Probe::kAnonymous : Probe::kNotParents));
      out_.heap.resident += heap_pages_.back().Bytes();
    }
    CountThreadArenas();
    for (const auto& [id, block] : core_.blocks.all()) {
      if (block->memory < Memory::kPinned && !block->IsMapping()) AddHeapBlock(*block);
    }
    for (const auto& [id, block] : core_.blocks.all()) {
      if (block->memory < Memory::kPinned && block->IsMapping()) AddMapping(*block);
    }
    out_.heap.resident = SaturatingSub(out_.heap.resident, blocks_in_heaps_);
    AddSamples();
    AddFreedInArenas();
    if (pages_ == Pages::kAll) AddShare(out_.shares, {Sort::kOwn}, core_.context.NoteOwnMemory());
    core_.context.work.items += 2 * (core_.blocks.all().size() + core_.samples.all().size());
    return std::move(out_);
  }

 private:
  uint64_t PrivateBytes(Range range) {
    return PrivateBytesIn(core_.context.reader, range, pages_, resident_);
  }

  void CountThreadArenas() {
    absl::flat_hash_set<uint64_t> arenas;
    uint64_t bytes = 0;
    for (size_t i = 0; i < heaps_.size(); ++i) {
      if (heap_pages_[i].Bytes() < kNotableHeap) continue;
      if (const auto arena = glibc::ArenaOfThreadHeap(core_.context.reader, heaps_[i].begin)) {
        arenas.insert(*arena);
        bytes += heap_pages_[i].Bytes();
      }
    }
    if (bytes > out_.heap.resident / 2) out_.thread_arenas = static_cast<uint32_t>(arenas.size());
  }

  uint64_t ResidentOf(const Block& block) {
    const bool is_inherited = core_.blocks.IsInherited(block);
    if (block.memory != Memory::kPrivate) return is_inherited ? 0 : block.resident.own;
    if (block.moving || (!is_inherited && !block.pool)) return block.resident.own;
    if (!block.IsMapping()) return PrivateBytes(block.AddressesOf(block.Whole()));
    uint64_t bytes = 0;
    for (const Range piece : block.links().pieces) bytes += PrivateBytes(block.AddressesOf(piece));
    return bytes;
  }

  ShareKey KeyOf(const Block& block, Sort sort) const {
    return {.sort = sort,
            .memory = block.memory,
            .detail = core_.blocks.IsInherited(block) ? Detail::kInherited : Detail::kNone,
            .stack = block.stack};
  }

  void AddToPool(const StackTable::Traits& traits, uint64_t bytes) {
    if (bytes > 0) out_.pools[log_.NameOf(core_.stacks.PathOf(traits.library))] += bytes;
  }

  void AddHeapBlock(Block& block) {
    const uint64_t bytes = ResidentOf(block);
    if (IsInside(heaps_, block.address)) blocks_in_heaps_ += bytes;
    if (const Block* around = core_.blocks.MappingAt(block.address)) inner_[around] += bytes;
    const StackTable::Traits& traits = core_.stacks.TraitsOf(block.stack);
    // A library's own thread has no line, and its blocks no holder. XLA's and DuckDB's are such.
    const bool is_of_workers =
        traits.maker == Maker::kLibrary && block.allocator <= Allocator::kNew &&
        core_.stacks.LacksScript(block.stack) && !core_.blocks.IsInherited(block);
    if (traits.maker == Maker::kKeepsArenas) out_.library_arenas.push_back(&block);
    if (traits.maker == Maker::kKeepsArenas || is_of_workers) return AddToPool(traits, bytes);
    AddShare(out_.shares, KeyOf(block, Sort::kBlocks), bytes);
    if (block.holding.used_by_backward)
      AddShare(out_.read_by_backward, KeyOf(block, Sort::kBlocks), bytes);
  }

  void AddFileMapping(const Block& block) {
    if (core_.blocks.IsInherited(block)) return;
    ShareKey key = KeyOf(block, Sort::kFile);
    key.name = log_.NameOf(block.file->path);
    AddShare(out_.shares, key, block.resident.own);
    key.memory = Memory::kPrivate;
    AddShare(out_.shares, key, block.resident.written);
  }

  void AddMapping(const Block& block) {
    if (block.file != nullptr) return AddFileMapping(block);
    const auto inner = inner_.find(&block);
    const uint64_t bytes =
        SaturatingSub(ResidentOf(block), inner != inner_.end() ? inner->second : 0);
    const StackTable::Traits& traits = core_.stacks.TraitsOf(block.stack);
    const Maker maker = block.memory == Memory::kPrivate ? traits.maker : Maker::kProgram;
    if (maker == Maker::kMalloc) {
      out_.heap.resident += bytes;
    } else if (maker == Maker::kInterpreter && block.IsArena()) {
      AddShare(out_.arenas, KeyOf(block, Sort::kObjects), bytes);
      if (!block.moving && !core_.blocks.IsInherited(block))
        areas_.push_back({block.AddressesOf(block.Whole()), bytes >= block.size});
    } else if (block.pool || maker == Maker::kLibrary || maker == Maker::kKeepsArenas) {
      AddToPool(traits, bytes);
    } else {
      AddShare(out_.shares, KeyOf(block, Sort::kBlocks), bytes);
    }
  }

  uint64_t ResidentOfSample(Range block) {
    // The allocator has written beside one that is smaller than a page.
    if (block.size() <= PageSize()) return block.size();
    const auto after = std::ranges::upper_bound(heaps_, block.begin, {}, &Range::begin);
    if (after == heaps_.begin() || !std::prev(after)->Contains(block)) return PrivateBytes(block);
    return heap_pages_[after - heaps_.begin() - 1].BytesIn(block);
  }

  void AddSamples() {
    for (const auto& [address, sample] : core_.samples.all()) {
      if (sample.is_inherited) continue;
      const bool is_object = core_.stacks.TraitsOf(sample.stack).maker == Maker::kInterpreter;
      const ShareKey key{.sort = is_object ? Sort::kObjects : Sort::kSmallBlocks,
                         .is_estimate = true,
                         .stack = sample.stack};
      const uint64_t bytes =
          ResidentWeight(sample, ResidentOfSample(Range::Of(address, sample.size)));
      // Under a high --min-size, glibc maps some of them by themselves.
      const bool is_in_heap =
          IsInside(heaps_, address) || core_.blocks.MappingAt(address) != nullptr;
      AddShare(is_in_heap ? out_.heap.samples : out_.mapped_samples, key, bytes);
      out_.heap.sampled += is_in_heap ? bytes : 0;
    }
  }

  void AddFreedInArenas() {
    out_.freed_in_arenas = std::min(pymalloc::EstimateUse(core_.context.reader, areas_).freed,
                                    BytesIn(out_.arenas, Memory::kPrivate));
  }

  Core& core_;
  ShareLog& log_;
  Pages pages_;
  uint64_t resident_;
  std::vector<Range> heaps_;
  std::vector<platform::Residency> heap_pages_;
  uint64_t blocks_in_heaps_ = 0;
  absl::flat_hash_map<const Block*, uint64_t> inner_;  // The heap blocks' bytes in each mapping.
  std::vector<pymalloc::Area> areas_;
  Measured out_;
};

}  // namespace

Measured Measure(Core& core, ShareLog& log, const Survey& survey, Pages pages,
                 uint64_t process_resident) {
  return Measurer(core, log, survey, pages, process_resident).Run();
}

void AddFormerBlocks(Core& core, const Survey& survey, const FormerBlocks& former,
                     const ShareKey& freed, Measured& measured) {
  const std::vector<Range> heaps = HeapsOf(core, survey);
  core.context.work.items += 4 * former.size();
  former.ForEach(core.blocks, [&](Range range, FormerBlocks::Use use) {
    const Block* mapping = core.blocks.MappingAt(range.begin);
    if (mapping != nullptr ? core.stacks.TraitsOf(mapping->stack).maker != Maker::kMalloc
                           : !IsInside(heaps, range.end - 1))
      return;
    ShareKey key = freed;
    key.stack = use.stack;
    AddShare(measured.former_blocks, key, range.size());
    if (use.was_read_by_backward) AddShare(measured.read_by_backward, key, range.size());
  });
}

std::optional<MallocHeap::Walk> WalkGlibcHeaps(Core& core, const Survey& survey) {
  MallocHeap::Walk walk;
  const std::vector<Range> heaps = HeapsOf(core, survey);
  for (const Range heap : heaps) {
    const platform::Residency resident = core.context.reader.ResidencyOf(heap, Probe::kAnonymous);
    if (resident.Bytes() == 0) continue;
    const auto in_use = glibc::SumOfUsedChunks(core.context.reader, heap, [&](Range chunk) {
      uint64_t bytes = resident.BytesIn(chunk);
      if (chunk.size() < core.context.options.min_size) return bytes;
      for (const auto& block : core.blocks.HeapBlocksIn(chunk))
        bytes -= resident.BytesIn(block.range);
      return bytes;
    });
    if (!in_use) return std::nullopt;
    walk.in_use += *in_use;
    for (const auto& [address, sample] : core.samples.all()) {
      if (heap.Contains(address))
        walk.sampled += ResidentWeight(sample, resident.BytesIn(Range::Of(address, sample.size)));
    }
  }
  return walk;
}

}  // namespace whoholds::tracker
