#include "tracker/job/fingerprint_log.h"

#include <xxhash.h>

#include <atomic>

#include "platform/exclusive.h"
#include "recording/secrets/keyed_hash.h"

namespace whoholds::tracker {
namespace {

using recording::FingerprintRecord;

constexpr size_t kMostSlots = 8192;
constexpr size_t kMostDead = 2048;
constexpr uint32_t kMostDeadAlike = 2;
// Without a file there is no offset to tell the parts of one load apart.
constexpr uint32_t kMostDeadOfOneStack = 64;
// A Python bytes object has this much before its contents, and a NUL after them.
constexpr uint64_t kBytesHeader = 32;

// `start` is where the record's first byte lies in the block.
void HashWindows(Context& context, Block& block, uint64_t start, FingerprintRecord& record) {
  // Without a key, whoever has the recording could test guesses at the bytes.
  const recording::HashKey& key = context.options.hash_key;
  if (key == recording::HashKey{}) return;
  constexpr uint64_t kSize = FingerprintRecord::kWindowSize;
  std::vector<Place> places;
  for (size_t i = 0; record.HasWindow(i); ++i)
    places.push_back({&block, start + (record.WindowAt(i) - record.offset)});
  std::string windows(places.size() * kSize, '\0');
  const std::vector<bool> is_read = context.reader.ReadResident(places, windows);
  for (size_t i = 0; i < places.size(); ++i) {
    if (is_read[i])
      record.hashes[i] =
          static_cast<uint32_t>(recording::KeyedHash(key, {&windows[i * kSize], kSize})) | 1U;
  }
}

std::atomic<bool> expects_other_processes{false};

// Zero if it was refused, or if some of the bytes are not resident.
uint64_t WholeHash(Context& context, const Block& block, Range offsets) {
  constexpr uint64_t kPiece = 128 * kKiB;
  const recording::HashKey& key = context.options.hash_key;
  if (key == recording::HashKey{} ||
      !context.governor.Allows(Job::kWholeHashes, {.bytes = offsets.size()}, offsets.size()))
    return 0;
  const Task task(context, Job::kWholeHashes);
  if (!context.reader.IsResident(block, offsets)) return 0;
  std::string piece(kPiece, '\0');
  uint64_t hash = 0;
  for (uint64_t at = offsets.begin; at < offsets.end; at += kPiece) {
    const Range addresses = block.AddressesOf(offsets.Clip(Range::Of(at, kPiece)));
    if (!context.reader.Read(block, {&addresses, 1}, piece.data())) return 0;
    hash = XXH3_64bits_withSeed(piece.data(), addresses.size(), hash);
  }
  return recording::KeyedHash(key, recording::BytesOf(&hash, 1)) | 1U;
}

// Which bytes of a block are to be hashed, and where they came from.
struct Source {
  Range offsets;
  const File* file = nullptr;
  uint64_t file_offset = 0;
  bool exact = false;
};

Source SourceOf(const Block& block) {
  Source source{.offsets = block.Whole()};
  if (block.size % 4 == 1) source.offsets = {kBytesHeader, block.size - 1};
  uint64_t loaded = 0;
  const auto origins = block.links().origins.In(block.Whole());
  for (const auto& [range, origin] : origins) loaded += range.size();
  if (origins.empty() || origins[0].value.file->id == recording::FileId{}) return source;
  const auto& [range, origin] = origins[0];
  if (origins.size() == 1 && !origin.converted) return {range, origin.file, origin.offset, true};
  return loaded < block.size / 2 ? source : Source{source.offsets, origin.file, origin.offset};
}

}  // namespace

void FingerprintLog::ExpectOtherProcesses() { expects_other_processes = true; }

// Windows miss a few changed rows, so only a hash of every byte confirms a finding. It is taken as
// the block goes. A worker may be killed before that, so there it is also taken each time the
// block's age has doubled.
bool FingerprintLog::WantsWholeHash(const Block& block, const Entry& entry, Nanoseconds age,
                                    bool is_last) const {
  const bool is_first = context_.options.is_first_process && !blocks_.HasInherited();
  const bool is_alone =
      is_first && !expects_other_processes && !platform::HasForked() && !context_.started_late;
  // Tensors that came from no file are a model's weights and activations.
  const bool is_computed = block.allocator == Allocator::kTorch && block.links().origins.empty();
  return !is_alone && !is_computed && age >= kLasting &&
         (is_last || (!is_first && age >= 2 * entry.age_at_whole_hash));
}

bool FingerprintLog::IsCandidate(const Block& block) const {
  return context_.can_compare && block.memory == Memory::kPrivate && !block.pool && !block.moving &&
         !blocks_.IsInherited(block) &&
         (!block.links().origins.empty() ||
          (!block.IsMapping() && block.size >= context_.options.min_finding / 4));
}

void FingerprintLog::HashNewLoads() {
  loaded_when_hashed_ = std::min(loaded_when_hashed_, files_.copied());
  const uint64_t step = std::max(context_.options.min_finding / 8, loaded_when_hashed_ / 64);
  if (files_.copied() <= loaded_when_hashed_ + step) return;
  // A program that keeps loading and dropping as much has little news.
  const bool is_more_than_ever = files_.copied() > most_loaded_ + step;
  const Job job = is_more_than_ever ? Job::kFingerprints : Job::kRepeatedFingerprints;
  const uint64_t loaded = files_.copied() - std::exchange(loaded_when_hashed_, files_.copied());
  if (!context_.governor.Allows(job, {}, loaded)) return;
  most_loaded_ = std::max(most_loaded_, loaded_when_hashed_);
  Task task(context_, job);
  const ProgramTime now = context_.clock.Now();
  // Newest first, as far as the first that is hashed already.
  for (auto it = blocks_.all().rbegin(); it != blocks_.all().rend(); ++it) {
    Block& block = *it->second;
    task.Count({.items = 1});
    if (block.links().origins.empty() || !IsCandidate(block)) continue;
    const auto entry = entries_.find(block.id);
    if (entry != entries_.end() && entry->second.record->size == SourceOf(block).offsets.size() &&
        entry->second.record->file != recording::FileId{}) {
      break;
    }
    Hash(block, now, false);
  }
}

void FingerprintLog::HashAll(std::optional<Job> job) {
  const Work listing{.items = blocks_.all().size()};
  if (!context_.can_compare || (job && !context_.governor.Allows(*job, listing))) return;
  Task task(context_, job);
  task.Count(listing);
  const ProgramTime now = context_.clock.Now();
  for (const auto& [id, block] : blocks_.all()) {
    if (IsCandidate(*block)) Hash(*block, now, !job);
  }
}

void FingerprintLog::Hash(Block& block, ProgramTime now, bool is_last) {
  const Source source = SourceOf(block);
  if (source.file == nullptr && block.size < context_.options.min_finding / 4) return;
  auto found = entries_.find(block.id);
  if (found == entries_.end()) {
    if (free_slots_.empty()) {
      if (slots_ == kMostSlots) {
        return context_.Note("fingerprints", false,
                             "only " + std::to_string(kMostSlots) +
                                 " blocks of a process were compared with other processes'; a "
                                 "higher --min-size leaves fewer");
      }
      ++slots_;
      free_slots_.push_back(context_.writer.Append(FingerprintRecord{}));
    }
    found = entries_.emplace(block.id, Entry{free_slots_.back()}).first;
    free_slots_.pop_back();
  }
  Entry& entry = found->second;
  const FingerprintRecord old = *entry.record;
  FingerprintRecord fresh{.offset = source.file_offset,
                          .size = source.offsets.size(),
                          .born = context_.clock.RecentOnMachine() - now.Since(block.born),
                          .stack = block.stack,
                          .filled_by = block.filled_by,
                          .file = source.file != nullptr ? source.file->id : recording::FileId{},
                          .exact = source.exact,
                          .allocator = block.allocator};
  HashWindows(context_, block, source.offsets.begin, fresh);
  const auto range_of = [](const FingerprintRecord& each) {
    return std::tuple(each.file, each.offset, each.size);
  };
  if (range_of(old) == range_of(fresh)) {
    fresh.born = old.born;
    fresh.changed = old.changed;
    for (size_t i = 0; entry.settled && i < fresh.hashes.size(); ++i) {
      if (old.hashes[i] != 0 && fresh.hashes[i] != 0 && old.hashes[i] != fresh.hashes[i])
        fresh.changed = 1;
    }
  } else if (old.size != 0 && old.file != recording::FileId{} && old.offset != fresh.offset) {
    fresh.born = context_.clock.RecentOnMachine();  // A buffer that is read into again and again.
  }
  // Whatever else holds these bytes in this process makes it a second copy, and is reported as one.
  if (std::ranges::any_of(block.links().copied_in, [&](const auto& in) {
        return now >= in.second->since + kLasting && !in.second->presumed;
      })) {
    fresh.hashes = {};
  } else if (const Nanoseconds age = now.Since(block.born);
             WantsWholeHash(block, entry, age, is_last) && (fresh.changed == 0 || is_last)) {
    fresh.whole_hash = WholeHash(context_, block, source.offsets);
    entry.age_at_whole_hash = age;
  } else if (range_of(old) == range_of(fresh) && old.hashes == fresh.hashes) {
    fresh.whole_hash = old.whole_hash;
  }
  entry.settled = source.exact || now >= block.born + kLasting;
  // The size goes last, so that a kill in between leaves an empty slot and not a wrong one.
  const uint64_t size = std::exchange(fresh.size, 0);
  std::atomic_ref(entry.record->size).store(0, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  *entry.record = fresh;
  std::atomic_ref(entry.record->size).store(size, std::memory_order_release);
}

void FingerprintLog::OnFreeing(Block& block) {
  if (!IsCandidate(block)) return;
  const ProgramTime now = context_.clock.Now();
  // Hashes that are going to stay in the recording must not be stale.
  if (now < block.born + kLasting || dead_count_ == kMostDead) return;
  if (const Source source = SourceOf(block); source.file != nullptr) {
    const auto alike = dead_.find({block.stack, source.file->id, source.file_offset});
    // Enough of its like are kept already, so its slot is about to be emptied.
    const auto entry = entries_.find(block.id);
    const FingerprintRecord* record = entry != entries_.end() ? entry->second.record : nullptr;
    const bool is_current = record == nullptr || (record->file == source.file->id &&
                                                  record->offset == source.file_offset);
    if (is_current && alike != dead_.end() && alike->second >= kMostDeadAlike) return;
  }
  std::optional<Job> job;
  if (!entries_.contains(block.id)) job = Job::kRepeatedFingerprints;
  if (job && !context_.governor.Allows(*job, {}, block.size)) return;
  const Task task(context_, job);
  Hash(block, now, true);
}

void FingerprintLog::OnRemoved(const Block& block) {
  if (entries_.empty()) return;
  const auto entry = entries_.extract(block.id);
  if (!entry) return;
  FingerprintRecord& record = *entry.mapped().record;
  const bool loaded = record.file != recording::FileId{};
  if (context_.clock.Now() >= block.born + kLasting &&
      dead_count_ < (loaded ? kMostDead : kMostDead / 2) &&
      dead_[{record.stack, record.file, record.offset}]++ <
          (loaded ? kMostDeadAlike : kMostDeadOfOneStack)) {
    ++dead_count_;
    record.died = context_.clock.RecentOnMachine();
    return;
  }
  record.size = 0;
  free_slots_.push_back(&record);
}

}  // namespace whoholds::tracker
