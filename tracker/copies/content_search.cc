#include "tracker/copies/content_search.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>

#include "platform/exclusive.h"
#include "tracker/copies/anchor_scan.h"
#include "tracker/copies/byte_check.h"
#include "tracker/copies/ends_index.h"

namespace whoholds::tracker {
namespace {

// Choosing goes through every waiting block, so it is not done at each event.
constexpr Nanoseconds kChoiceInterval = 20 * kMillisecond;
// A kill gives no warning, so a search waits no longer than this.
constexpr Nanoseconds kLongestWait = kSecond;
// A site that held few copies or none in this many searches most likely makes activations or
// results.
constexpr uint32_t kMissesToClose = 2;
// So many of its blocks are enough to show that it has begun to make copies after all.
constexpr size_t kSampleOfClosed = 32;
constexpr size_t kMostIndexed = 32768;    // The index takes about 150 bytes for each.
constexpr size_t kWorthMeasuring = 8192;  // Blocks, whose search takes over a MiB.
constexpr uint64_t kCallsToIndex = 4;     // One block.
// Of a stack's small blocks, so many in a finding's worth are tried as casts and transposes. The
// others are tried only if one of those is.
constexpr uint64_t kTrialsInFinding = 8;
// Analysis calls a finding minor if the peak is more than this many times as large.
constexpr uint64_t kFindingsInPeak = 20;

// Pinned buffers are cached, and keep the bytes of whatever used them last.
bool IsSearchable(const Block& block) {
  return !block.pool && !block.moving && !block.IsArena() && block.memory < Memory::kPinned;
}

bool IsYoung(const Block& block, ProgramTime horizon) {
  return horizon < FilledAt(block) + kLasting;
}

// A block that is allocated ahead and written later has absent pages until then. A huge page is
// present before all of it is written, so the end must also hold something.
bool IsFilled(MemoryReader& reader, Block& block) {
  std::array<char, 1024> end{};
  const auto at = [&](uint64_t sixteenths) { return Place{&block, block.size / 16 * sixteenths}; };
  return reader.ReadResident({&block, SaturatingSub(block.size, end.size())}, end) &&
         end != decltype(end){} &&
         std::ranges::all_of(reader.AreResident(std::array{at(1), at(4), at(8), at(12), at(15)}, 1),
                             std::identity());
}

bool IsExplained(const Block& block) {
  uint64_t bytes = 0;
  for (const auto& [end, edge] : block.links().copied_in)
    bytes += edge->presumed ? 0 : edge->Bytes();
  return block.changed || !block.links().scattered_in.empty() ||
         bytes >= block.size - (block.size / 8);
}

// Oldest first, as they came.
std::vector<Block*> Largest(const std::vector<Block*>& blocks, size_t count) {
  if (blocks.size() <= count) return blocks;
  std::vector<Block*> largest(count);
  std::ranges::partial_sort_copy(blocks, largest, [](const Block* a, const Block* b) {
    return a->size != b->size ? a->size > b->size : a->id < b->id;
  });
  std::ranges::sort(largest, {}, &Block::id);
  return largest;
}

uint64_t BytesIn(const std::vector<Block*>& blocks) {
  uint64_t bytes = 0;
  for (const Block* block : blocks) bytes += block->size;
  return bytes;
}

}  // namespace

void ContentSearch::Add(Block& block) {
  block.searched = Searched::kNever;
  fallen_ = SaturatingSub(fallen_, block.size);
  if (context_.can_compare && block.file == nullptr && IsSearchable(block))
    pending_.emplace_hint(pending_.end(), block.id, &block);
}

bool ContentSearch::CanSpare(const Block& block) {
  if (block.holding.is_collected) {
    collected_stacks_.insert(block.stack);
    return block.holding.IsPlainGarbage();
  }
  collected_stacks_.erase(block.stack);
  fallen_ += block.size;
  const uint64_t of_stack = block.size * blocks_.SiteOf(block.stack).live_blocks;
  return IsYoung(block, context_.clock.Recent()) &&
         std::max(of_stack, fallen_) < context_.options.min_finding / 2;
}

bool ContentSearch::IsLikelyGarbage(const Block& block, Occasion occasion) const {
  return !block.holding.WasSeen() &&
         (occasion == Occasion::kCollection ||
          (occasion == Occasion::kRelease && collected_stacks_.contains(block.stack)));
}

bool ContentSearch::MayWait(ProgramTime now) const {
  return now < std::max(last_choice_, context_.opened) + kLongestWait;
}

void ContentSearch::ReopenCoarse() {
  for (const auto& [id, block] : blocks_.all()) {
    if (block->searched == Searched::kCoarsely && !blocks_.IsInherited(*block)) Add(*block);
  }
}

void ContentSearch::Consider(Occasion occasion, bool is_new_peak, bool has_scopes,
                             ProgramTime horizon) {
  // Blocks that were refused keep waiting, and going through them again would only cost more.
  const bool is_urgent = occasion == Occasion::kEnd ||
                         (!was_refused_ && (is_new_peak || occasion == Occasion::kSleep));
  // A collection's choice leaves blocks out, so it must not put the next one off.
  const bool is_partial = occasion == Occasion::kCollection;
  if (!is_urgent && horizon < (is_partial ? last_choice_ : last_whole_choice_) + kChoiceInterval)
    return;
  last_choice_ = context_.clock.Recent();
  if (!is_partial) last_whole_choice_ = last_choice_;
  const Work choosing{.items = pending_.size()};
  // The last choice is part of the search, so that a busy run cannot use it up.
  const Job job = occasion == Occasion::kEnd ? Job::kSearch : Job::kChoice;
  if (pending_.empty() || !context_.governor.Allows(job, choosing)) return;
  finding_ = FindingsWorth(occasion, has_scopes);
  const Choice choice = [&] {
    Task task(context_, job);
    task.Count(choosing);
    return Choose(occasion, is_new_peak, horizon);
  }();
  if (!choice.copies.empty()) Search(choice, horizon);
}

// A search goes through all blocks, so the more they hold, the more a copy must be to repay it.
uint64_t ContentSearch::FindingsWorth(Occasion occasion, bool has_scopes) const {
  // What the user asks about counts however small it is beside the peak. So may a copy that every
  // worker makes, beside the blocks that they share.
  if (occasion == Occasion::kEnd || has_scopes || context_.options.minor || blocks_.HasInherited())
    return context_.options.min_finding;
  const uint64_t in_blocks =
      context_.writer.header().peak.attributed[static_cast<int>(Memory::kPrivate)];
  return std::max(context_.options.min_finding, in_blocks / kFindingsInPeak);
}

// One line may allocate from several stacks, so a stack with less than a finding still counts.
bool ContentSearch::IsEnough(Site site, uint64_t bytes) const {
  return bytes >= context_.options.min_finding / (site.second ? 2 : 8);
}

// A closed site gets another chance at the end, and after twice as many sleeps with each miss.
bool ContentSearch::IsOpen(Site site, Occasion occasion) {
  History& history = history_[site];
  if (history.misses < kMissesToClose || occasion == Occasion::kEnd) return true;
  return occasion == Occasion::kSleep &&
         ++history.sleeps >= 1U << std::min(history.misses - kMissesToClose, 16U);
}

// A search is likely to pay if the open sites hold a finding's worth, and one of them
// --min-finding. When the program sleeps or ends, any open site will do.
bool ContentSearch::IsLikely(const Sites& sites, Occasion occasion) const {
  uint64_t largest = 0;
  uint64_t all = 0;
  for (const auto& [site, candidates] : sites) {
    if (!candidates.is_open) continue;
    largest = std::max(largest, candidates.bytes);
    all += candidates.bytes;
  }
  if (occasion == Occasion::kSleep || occasion == Occasion::kEnd) return all > 0;
  return largest >= context_.options.min_finding && all >= finding_;
}

ContentSearch::Choice ContentSearch::Choose(Occasion occasion, bool is_new_peak,
                                            ProgramTime horizon) {
  const auto for_each_candidate = [&](auto visit) {
    for (const auto& [id, block] : pending_) {
      const bool young = IsYoung(*block, horizon);
      if (young && (!is_new_peak || block->searched != Searched::kNever)) continue;
      if (block->searched == Searched::kEndsOnly && occasion != Occasion::kEnd) continue;
      if (IsLikelyGarbage(*block, occasion)) continue;
      if (IsSearchable(*block) && !IsExplained(*block)) visit(Site(block->stack, young), *block);
    }
  };
  const auto drop_small = [&](Sites& sites) {
    absl::erase_if(sites,
                   [&](const auto& site) { return !IsEnough(site.first, site.second.bytes); });
    uint64_t bytes = 0;
    for (const auto& [site, candidates] : sites) bytes += candidates.bytes;
    return bytes;
  };
  const uint64_t least_bytes = std::max<uint64_t>(context_.options.min_finding / 2, 1);

  // Sums come first: in a training loop they nearly always settle it.
  Sites sites;
  for_each_candidate([&](Site site, const Block& block) { sites[site].bytes += block.size; });
  const uint64_t all_bytes = drop_small(sites);
  if (all_bytes < least_bytes) return {};
  for (auto& [site, candidates] : sites) candidates.is_open = IsOpen(site, occasion);
  if (!IsLikely(sites, occasion) && !context_.governor.Allows(Job::kUnlikelySearch, {}, all_bytes))
    return {};

  for_each_candidate([&](Site site, Block& block) {
    const auto found = sites.find(site);
    if (found == sites.end()) return;
    if (block.searched == Searched::kUnfilled && !IsFilled(context_.reader, block)) {
      found->second.bytes -= block.size;
    } else {
      found->second.blocks.push_back(&block);
    }
  });
  drop_small(sites);

  Choice choice{.job = IsLikely(sites, occasion) ? Job::kSearch : Job::kUnlikelySearch};
  for (const auto& [site, candidates] : sites) {
    if (choice.job == Job::kSearch && !candidates.is_open &&
        !context_.governor.Allows(Job::kUnlikelySearch, {}, candidates.bytes)) {
      continue;
    }
    const size_t step = candidates.is_open ? 1 : (candidates.blocks.size() / kSampleOfClosed) + 1;
    for (size_t i = 0; i < candidates.blocks.size(); i += step)
      choice.copies.push_back(candidates.blocks[i]);
    choice.bytes += candidates.bytes;
  }
  if (choice.bytes < least_bytes) return {};
  std::ranges::sort(choice.copies, {}, &Block::id);
  return choice;
}

void ContentSearch::Search(const Choice& choice, ProgramTime horizon) {
  std::vector<Block*> sources;
  sources.reserve(blocks_.all().size());
  for (const auto& [id, block] : blocks_.all()) {
    if (IsSearchable(*block)) sources.push_back(block.get());
  }
  // A scan reads only what is resident.
  const Work scan{
      .bytes = std::min(BytesIn(sources), recording::Sum(context_.writer.header().peak.kernel))};
  Work expected{.calls = kCallsToIndex * std::min(sources.size(), kMostIndexed)};
  // An unlikely search is all or nothing, so that a sleep can still give its blocks a whole one.
  if (choice.job == Job::kUnlikelySearch) expected += scan;
  const bool is_allowed = context_.governor.Allows(choice.job, expected, choice.bytes);
  if (choice.job == Job::kSearch) was_refused_ = !is_allowed;
  if (!is_allowed) return;
  if (sources.size() > kMostIndexed) {
    context_.Note("content", false,
                  "casts and transposes were matched only with the " +
                      std::to_string(kMostIndexed) +
                      " largest blocks; a higher --min-size leaves fewer");
  }

  Task task(context_, choice.job);
  if (blocks_.all().size() >= kWorthMeasuring) task.UseScratch();
  platform::ShareOwnDescriptors([&] {
    // Asked first, since another thread may finish a block while it is searched for.
    absl::flat_hash_set<const Block*> unfilled;
    for (Block* copy : choice.copies) {
      // A young edge into it is from the staging buffer that is filling it.
      const bool is_staged = std::ranges::any_of(copy->links().copied_in, [&](const auto& in) {
        return horizon < in.second->since + kLasting;
      });
      const bool is_large = copy->size >= context_.options.min_finding / 8;
      if (is_staged || (is_large && !IsFilled(context_.reader, *copy))) unfilled.insert(copy);
    }
    std::vector<Block*> searched = MatchEnds(choice.copies, sources, task);
    std::vector<Block*> unmatched = searched;
    std::erase_if(unmatched, [](const Block* block) { return IsExplained(*block); });
    std::optional<Job> scan_job;
    if (choice.job == Job::kSearch) {
      const auto is_young = [&](const Block* block) { return IsYoung(*block, horizon); };
      scan_job = std::ranges::all_of(unmatched, is_young) ? Job::kBriefScan : Job::kScan;
    }
    const std::vector<Block*> unscanned = ScanFor(std::move(unmatched), sources, scan, scan_job);
    // The small limit of unlikely searches is for those that are in vain, or too many.
    if (context_.governor.HasRoom(Job::kSearch) && HasPaid(searched)) task.ChargeTo(Job::kSearch);
    // These say nothing of their sites, and get another chance at the end, when the budget has
    // grown.
    for (Block* block : unscanned) {
      if (!IsYoung(*block, horizon) && !unfilled.contains(block))
        block->searched = Searched::kEndsOnly;
    }
    std::erase_if(searched,
                  [](const Block* block) { return block->searched == Searched::kEndsOnly; });
    Learn(searched, unfilled, horizon);
  });
  if (blocks_.all().size() >= kWorthMeasuring) context_.NoteOwnMemory();
}

// Returns the copies that it got to.
std::vector<Block*> ContentSearch::MatchEnds(const std::vector<Block*>& copies,
                                             const std::vector<Block*>& sources, Task& task) {
  const EndsIndex index(context_.reader, Largest(sources, kMostIndexed), context_.options.min_size);
  const auto add = [&](CopyEdge edge) { return provenance_.Found(std::move(edge)); };
  const auto is_converted = [&](Block& copy) {
    uint64_t tried = 0;
    const bool is_found = index.MatchConverted(copy, add, tried);
    task.Count({.items = tried});
    return is_found;
  };
  struct Trials {
    uint64_t bytes_to_next = 0;
    bool has_match = false;
  };
  absl::flat_hash_map<StackId, Trials> trials;
  Dice dice(copies.size());
  std::vector<Block*> searched;
  std::vector<Block*> passed_over;
  for (Block* copy : copies) {
    if (!searched.empty() && !task.MayGoOn()) break;
    searched.push_back(copy);
    if (index.MatchParts(*copy, add)) continue;
    Trials& of_stack = trials[copy->stack];
    if (copy->size < of_stack.bytes_to_next) {
      of_stack.bytes_to_next -= copy->size;
      passed_over.push_back(copy);
      continue;
    }
    // At random, or casts that take turns with other blocks could all be passed over.
    of_stack.bytes_to_next = dice.Below(2 * finding_ / kTrialsInFinding);
    of_stack.has_match |= is_converted(*copy);
  }
  absl::flat_hash_set<const Block*> untried;
  for (Block* copy : passed_over) {
    if (!trials[copy->stack].has_match) continue;
    if (task.MayGoOn()) {
      is_converted(*copy);
    } else {
      untried.insert(copy);
    }
  }
  std::erase_if(searched, [&](const Block* copy) { return untried.contains(copy); });
  return searched;
}

// A few equal blocks among many turn up in any decoder or cache, and make no finding.
bool ContentSearch::HasPaid(const std::vector<Block*>& searched) const {
  uint64_t explained = 0;
  for (const Block* block : searched) explained += IsExplained(*block) ? block->size : 0;
  return 2 * explained >= std::min(BytesIn(searched), context_.options.min_finding);
}

// Each pass may read all the sources, and has room for only so many copies. Without a job of its
// own, the first pass is part of a search that was allowed whole. Returns those that were refused.
std::vector<Block*> ContentSearch::ScanFor(std::vector<Block*> copies,
                                           const std::vector<Block*>& sources, const Work& expected,
                                           std::optional<Job> job) {
  std::ranges::stable_sort(copies, std::greater(), &Block::size);
  while (!copies.empty()) {
    if (job && !context_.governor.Allows(*job, expected, BytesIn(copies))) break;
    const Task task(context_, std::exchange(job, job.value_or(Job::kUnlikelySearch)));
    const size_t taken =
        ScanForAnchors(context_.reader, copies, sources, context_.options.min_size, finding_,
                       [&](CopyEdge edge) { return provenance_.Found(std::move(edge)); });
    copies.erase(copies.begin(), copies.begin() + static_cast<ptrdiff_t>(taken));
  }
  return copies;
}

void ContentSearch::Learn(const std::vector<Block*>& copies,
                          const absl::flat_hash_set<const Block*>& unfilled, ProgramTime horizon) {
  const Searched done =
      finding_ > context_.options.min_finding ? Searched::kCoarsely : Searched::kDone;
  absl::flat_hash_map<Site, std::vector<Block*>> by_site;
  for (Block* copy : copies) {
    const bool young = IsYoung(*copy, horizon);
    if (!young && unfilled.contains(copy)) {
      copy->searched = Searched::kUnfilled;
      continue;
    }
    by_site[{copy->stack, young}].push_back(copy);
    copy->searched = young ? Searched::kYoung : done;
    if (!young) pending_.erase(copy->id);
  }
  for (const auto& [key, blocks] : by_site) {
    History& history = history_[key];
    history = {.misses = HasPaid(blocks) ? 0 : history.misses + 1};
  }
}

uint64_t ContentSearch::UndecidedBytes(ProgramTime now) const {
  uint64_t bytes = 0;
  for (const auto& [id, block] : pending_) {
    if (block->searched == Searched::kNever && IsYoung(*block, now) && !IsExplained(*block)) {
      bytes += block->size;
    }
  }
  return bytes;
}

}  // namespace whoholds::tracker
