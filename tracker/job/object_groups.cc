#include "tracker/job/object_groups.h"

#include <algorithm>

#include "platform/exclusive.h"
#include "platform/fork_pages.h"

namespace whoholds::tracker {
namespace {

// A share of a half is then measured to within a twentieth.
constexpr size_t kSampledPages = 400;
constexpr size_t kMostChildren = 256;
constexpr int kFollowUps = 2;
constexpr uint64_t kCheapGroup = 32 * kMiB;  // A larger one is counted in longer steps.

}  // namespace

uint64_t ObjectGroups::PrivateBytes() const {
  return context_.reader.ReadProcessMemory().value_or(platform::ProcessMemory{}).private_bytes;
}

ObjectGroups::Sampled ObjectGroups::Sample(ObjectGroup group) const {
  Sampled out{.group = {.time = context_.machine.Now(),
                        .objects = group.objects,
                        .bytes = group.bytes,
                        .pages = group.pages.size(),
                        .lines = {.container = group.container}},
              .samples = {},
              .path = std::move(group.path)};
  std::ranges::sort(group.pages);
  const size_t count = std::min(kSampledPages, group.pages.size());
  absl::flat_hash_map<StackId, uint32_t> pages_by_stack;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t page = group.pages[((2 * i) + 1) * group.pages.size() / (2 * count)];
    out.samples.push_back(page);
    const Block* block = blocks_.Locate(page).block;
    if (block != nullptr && block->IsArena()) ++pages_by_stack[block->stack];
  }
  std::vector<std::pair<uint32_t, StackId>> shares;
  shares.reserve(pages_by_stack.size());
  for (const auto& [stack, pages] : pages_by_stack) shares.emplace_back(pages, stack);
  std::ranges::sort(shares, std::greater());
  recording::GroupLines& lines = out.group.lines;
  lines.sampled_pages = count;
  for (size_t i = 0; i < std::min(shares.size(), lines.arenas.size()); ++i)
    lines.arenas[i] = {shares[i].second, shares[i].first};
  return out;
}

std::vector<ObjectGroup> ObjectGroups::Find(FindGroups find, Job job,
                                            const CensusRequest& request) {
  Task task(context_, job);
  std::vector<ObjectGroup> groups = find(task, request);
  std::ranges::stable_sort(groups, std::greater(), &ObjectGroup::bytes);
  groups.resize(std::min(groups.size(), recording::kMostGroups));
  return groups;
}

void ObjectGroups::BeforeFork(StackId stack, FindGroups find) {
  handover_.stack = stack;
  if (!context_.MayWalkObjects()) return;
  OnOtherWork();
  // Workers are forked in a row, and one count serves them all.
  const uint64_t now_private = PrivateBytes();
  const uint64_t change =
      std::max(now_private, private_at_count_) - std::min(now_private, private_at_count_);
  const bool is_next_in_row = counted_at_.IsSet() && change < context_.options.min_finding / 4 &&
                              context_.clock.Now() < counted_at_ + (kLasting / 2);
  if (!is_next_in_row) {
    if (!context_.governor.Allows(Job::kGroupsAtFork)) {
      if (change > now_private / 4) handover_.groups = nullptr;  // They are out of date.
      return;
    }
    const Task task(context_);
    std::vector<Sampled> sampled;
    for (ObjectGroup& group : Find(find, Job::kGroupsAtFork, {}))
      sampled.push_back(Sample(std::move(group)));
    handover_.groups = std::make_shared<const std::vector<Sampled>>(std::move(sampled));
    private_at_count_ = PrivateBytes();
  }
  counted_at_ = context_.clock.Now();
}

void ObjectGroups::AfterForkInParent(int64_t child) {
  if (handover_.groups == nullptr || handover_.groups->empty()) return;
  std::erase_if(children_, [&](const auto& entry) { return entry.first == child; });
  children_.emplace_back(child, handover_.groups);
  if (children_.size() > kMostChildren) children_.pop_front();
}

void ObjectGroups::AfterForkInChild() {
  context_.writer.Append(
      recording::ForkRecord{.stack = handover_.stack, .private_bytes = PrivateBytes()});
  inherited_ = std::exchange(handover_.groups, nullptr);
  if (inherited_ == nullptr) return;
  for (const auto& [group, samples, path] : *inherited_) {
    inherited_records_.push_back(context_.writer.Append(
        recording::InheritedGroupRecord{group, static_cast<uint32_t>(samples.size())},
        std::string(recording::BytesOf(samples.data(), samples.size())) + path));
  }
}

void ObjectGroups::CountOwnCopies(std::optional<Job> job) {
  const recording::Header& header = context_.writer.header();
  if (inherited_records_.empty() || platform::ParentProcessId() != header.parent_pid ||
      (job && !context_.governor.Allows(*job))) {
    return;
  }
  Task task(context_, job);
  for (const Sampled& each : *inherited_) task.Count({.calls = each.samples.size()});
  platform::WithOwnDescriptors([&] {
    for (size_t i = 0; i < inherited_records_.size(); ++i) {
      uint32_t& copied = inherited_records_[i]->copied;
      copied = std::max(copied, platform::CountCopiedPages(header.pid, header.parent_pid,
                                                           (*inherited_)[i].samples));
    }
  });
}

void ObjectGroups::BeforeKill(int64_t child) {
  const auto found = std::ranges::find(children_, child, [](const auto& in) { return in.first; });
  if (found == children_.end()) return;
  const Task task(context_);
  recording::KilledChildRecord record{.pid = child, .time = context_.machine.Now()};
  const int64_t self = platform::ProcessId();
  platform::WithOwnDescriptors([&] {
    for (size_t i = 0; i < found->second->size(); ++i)
      record.copied[i] = platform::CountCopiedPages(child, self, (*found->second)[i].samples);
  });
  children_.erase(found);
  // The first children keep their slots, as they keep their recordings.
  if (killed_.size() < kMostChildren) {
    killed_.push_back(context_.writer.Append(record));
  } else {
    *killed_[(kMostChildren / 2) + (kills_++ % (kMostChildren / 2))] = record;
  }
}

// Below zero if the blocks are largely untouched.
int64_t ObjectGroups::OutsideBlocks(uint64_t private_bytes) const {
  for (const auto& [id, block] : blocks_.all()) {
    if (block->memory == Memory::kPrivate && !block->IsMapping() && !block->IsArena())
      private_bytes -= block->size;
  }
  return static_cast<int64_t>(private_bytes);
}

// The account needs a count near the peak, however quickly that comes. CheckGrowth's finer steps
// are for telling a trend.
void ObjectGroups::OnSmall(int64_t bytes, bool is_objects) {
  small_bytes_ += bytes;
  object_bytes_ += is_objects ? bytes : 0;
  least_since_count_ = std::min(least_since_count_, small_bytes_);
  if (bytes < 0 || wants_count_ || !context_.MayWalkObjects()) return;
  // Objects that replace others may have other holders, but a loop replaces them without end.
  const ProgramTime now = context_.clock.Recent();
  const bool is_old = now >= checked_at_ + std::max(kLasting, now.Since(context_.opened) / 4);
  const uint64_t before = is_old ? least_since_count_ : small_at_count_;
  const uint64_t growth = SaturatingSub(small_bytes_, before);
  if (growth <
      std::max({context_.options.min_finding / 2, before / 3, 4 * static_cast<uint64_t>(bytes)}))
    return;
  wants_count_ = context_.governor.Allows(Job::kGroupGrowth, {}, growth);
  small_at_count_ = std::max(small_at_count_, least_since_count_ = small_bytes_);
}

// A container that is being filled is often in no variable yet, or in one of the function that
// makes it. Other work is a sign that it is finished, unless it was the container's own table that
// grew.
void ObjectGroups::OnOtherWork() {
  if (follow_ups_left_ == 0 || wants_count_) return;
  --follow_ups_left_;
  AskForFollowUp();
}

void ObjectGroups::AskForFollowUp() {
  is_follow_up_ = wants_count_ = context_.governor.Allows(Job::kGroupGrowth);
}

void ObjectGroups::CheckGrowth() {
  const ProgramTime now = context_.clock.Recent();
  if (wants_count_ || !context_.MayWalkObjects() ||
      now < checked_at_ + std::max(kSecond / 4, now.Since(context_.opened) / 10)) {
    return;
  }
  const uint64_t now_private = PrivateBytes();
  if (private_at_growth_ == 0) {
    private_at_growth_ = now_private;
    outside_at_growth_ = OutsideBlocks(now_private);
  }
  // Past a quarter, the last count would be too far from the end to show that growth went on.
  const uint64_t step = std::max({context_.options.min_finding / 4, largest_group_ / 10,
                                  SaturatingSub(largest_group_, kCheapGroup) / 4});
  if (now_private < private_at_growth_ + step) return;
  // What large blocks explain is no reason to count small objects.
  const int64_t outside = OutsideBlocks(now_private);
  outside_at_growth_ = std::min(outside_at_growth_, outside);
  if (outside < outside_at_growth_ + static_cast<int64_t>(step)) return;
  wants_count_ = context_.governor.Allows(Job::kGroupGrowth, {}, outside - outside_at_growth_);
  if (!wants_count_) checked_at_ = now;
}

bool ObjectGroups::CountGrowth(FindGroups find) {
  wants_count_ = false;
  const Task task(context_);
  // Libraries have a million objects of their own, so they are worth a pass only at each doubling.
  const bool may_need_libraries =
      object_bytes_ >= std::max(2 * context_.options.min_finding, 2 * objects_with_libraries_);
  if (may_need_libraries) objects_with_libraries_ = object_bytes_;
  if (!std::exchange(is_follow_up_, false) && object_bytes_ >= context_.options.min_finding)
    follow_ups_left_ = kFollowUps;
  was_count_late_ = object_bytes_ >= context_.options.min_finding &&
                    small_bytes_ >= least_since_count_ + std::max(context_.options.min_finding,
                                                                  least_since_count_ / 2);
  ++censuses_;
  largest_group_ = 0;
  uint64_t in_groups = 0;
  for (ObjectGroup& group :
       Find(find, Job::kGroupGrowth, {true, may_need_libraries ? object_bytes_ / 2 : 0})) {
    if (!group.is_librarys) largest_group_ = std::max(largest_group_, group.bytes);
    in_groups += group.bytes;
    recording::CountedGroupRecord record{.group = {},
                                         .census = censuses_,
                                         .is_librarys = group.is_librarys,
                                         .cut_short = group.cut_short,
                                         .small_bytes = small_bytes_,
                                         .data_bytes = group.data_bytes};
    std::string tail = group.path;
    for (size_t i = 0; i < std::min(group.types.size(), record.bytes_by_type.size()); ++i) {
      tail += '\0' + group.types[i].first;
      record.bytes_by_type[i] = group.types[i].second;
    }
    record.group = Sample(std::move(group)).group;
    context_.writer.Append(record, tail);
  }
  small_at_count_ = std::max(small_at_count_, least_since_count_ = small_bytes_);
  private_at_growth_ = PrivateBytes();
  outside_at_growth_ = OutsideBlocks(private_at_growth_);
  checked_at_ = context_.clock.Now();
  return object_bytes_ >= context_.options.min_finding && in_groups < object_bytes_ / 2;
}

}  // namespace whoholds::tracker
