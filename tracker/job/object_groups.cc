#include "tracker/job/object_groups.h"

#include "platform/exclusive.h"
#include "platform/fork_pages.h"

namespace whoholds::tracker {
namespace {

// A share of a half is then measured to within a twentieth.
constexpr size_t kSampledPages = 400;
constexpr size_t kMostChildren = 256;
constexpr uint64_t kCheapGroup = 32 * kMiB;  // A larger one is counted in longer steps.

uint64_t PrivateBytes() {
  return platform::ReadProcessMemory().value_or(platform::ProcessMemory{}).private_bytes;
}

}  // namespace

ObjectGroups::ObjectGroups(Context& context, BlockTable& blocks)
    : context_(context),
      blocks_(blocks),
      fork_budget_(context.options.snapshot_budget.nanoseconds,
                   context.options.snapshot_budget.Share() / 2),
      growth_budget_(context.options.snapshot_budget.nanoseconds / 5,
                     context.options.snapshot_budget.Share() / 4) {}

void ObjectGroups::OnOpened() {
  children_.clear();
  killed_.clear();
  inherited_ = nullptr;
  inherited_records_.clear();
  copy_budget_ = {30 * kMillisecond, 0.001};
  counted_at_ = kills_ = private_at_growth_ = largest_group_ = 0;
  wants_census_ = said_unfinished_ = false;
  started_ = grown_at_ = platform::Now();
}

ObjectGroups::Sampled ObjectGroups::Sample(ObjectGroup group) const {
  Sampled out{.group = {.time = platform::Now(),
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

ObjectGroups::Groups ObjectGroups::Take(Census census, Budget& budget, Nanoseconds longest) {
  const Pause pause(context_.clock, &budget);
  std::vector<ObjectGroup> groups;
  if (!census(platform::Now() + longest, groups) && !std::exchange(said_unfinished_, true)) {
    context_.writer.Append(recording::NoteRecord{},
                           std::string("small objects") + '\0' +
                               "there were too many to count within --snapshot-budget, so the "
                               "figures for containers are too low");
  }
  std::ranges::stable_sort(groups, std::greater(), &ObjectGroup::bytes);
  groups.resize(std::min(groups.size(), recording::kMostGroups));
  std::vector<Sampled> sampled;
  sampled.reserve(groups.size());
  for (ObjectGroup& group : groups) sampled.push_back(Sample(std::move(group)));
  return std::make_shared<const std::vector<Sampled>>(std::move(sampled));
}

void ObjectGroups::BeforeFork(StackId stack, Census census) {
  fork_stack_ = stack;
  if (context_.options.snapshot_budget.IsOff()) return;
  // Workers are forked in a row, and again for every epoch.
  const uint64_t now_private = PrivateBytes();
  const uint64_t change =
      std::max(now_private, private_at_count_) - std::min(now_private, private_at_count_);
  const bool same_size = counted_at_ != 0 && change < context_.options.min_finding / 4;
  if (same_size && platform::Now() < counted_at_ + (kLasting / 2)) {
    counted_at_ = platform::Now();
    return;
  }
  if (!fork_budget_.Available()) {
    if (change > now_private / 4) at_fork_ = nullptr;
    return;
  }
  at_fork_ =
      Take(census, fork_budget_, std::max(kLasting, context_.options.snapshot_budget.nanoseconds));
  private_at_count_ = PrivateBytes();
  counted_at_ = platform::Now();
}

void ObjectGroups::AfterForkInParent(int64_t child) {
  if (at_fork_ == nullptr || at_fork_->empty()) return;
  std::erase_if(children_, [&](const auto& entry) { return entry.first == child; });
  children_.emplace_back(child, at_fork_);
  if (children_.size() > kMostChildren) children_.pop_front();
}

void ObjectGroups::AfterForkInChild() {
  context_.writer.Append(recording::ForkRecord{.stack = fork_stack_});
  inherited_ = std::exchange(at_fork_, nullptr);
  if (inherited_ == nullptr) return;
  for (const auto& [group, samples, path] : *inherited_) {
    inherited_records_.push_back(context_.writer.Append(
        recording::InheritedGroupRecord{group, static_cast<uint32_t>(samples.size())},
        std::string(recording::BytesOf(samples.data(), samples.size())) + path));
  }
}

void ObjectGroups::LookAtOwnCopies(bool ending) {
  const recording::Header& header = context_.writer.header();
  if (inherited_records_.empty() || (!ending && !copy_budget_.Available()) ||
      platform::ParentProcessId() != header.parent_pid) {
    return;
  }
  const Pause pause(context_.clock, &copy_budget_);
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
  const Pause pause(context_.clock);
  recording::KilledChildRecord record{.pid = child, .time = platform::Now()};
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

void ObjectGroups::LookAtGrowth() {
  const Nanoseconds now = platform::Now();
  if (wants_census_ || context_.options.snapshot_budget.IsOff() ||
      now < grown_at_ + std::max(kSecond / 4, (now - started_) / 10) ||
      !growth_budget_.Available()) {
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
  const Pause pause(context_.clock, &growth_budget_);
  const int64_t outside = OutsideBlocks(now_private);
  outside_at_growth_ = std::min(outside_at_growth_, outside);
  wants_census_ = outside >= outside_at_growth_ + static_cast<int64_t>(step);
}

void ObjectGroups::CountGrowth(Census census) {
  wants_census_ = false;
  const Groups groups = Take(census, growth_budget_,
                             std::max(kLasting, context_.options.snapshot_budget.nanoseconds / 2));
  for (const Sampled& each : *groups)
    context_.writer.Append(recording::CountedGroupRecord{each.group}, each.path);
  largest_group_ = groups->empty() ? 0 : groups->front().group.bytes;
  private_at_growth_ = PrivateBytes();
  outside_at_growth_ = OutsideBlocks(private_at_growth_);
  grown_at_ = platform::Now();
}

}  // namespace whoholds::tracker
