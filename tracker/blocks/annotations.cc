#include "tracker/blocks/annotations.h"

#include <algorithm>

#include "recording/format/api_format.h"
#include "tracker/context.h"

namespace whoholds::tracker {
namespace {

constexpr size_t kMostNamesPerStack = 4;
// Scopes that were never ended must not make every event slower and every stack new.
constexpr size_t kMostNested = 32;

}  // namespace

Annotations::Annotations(Context& context, BlockTable& blocks)
    : context_(context), blocks_(blocks), id_(context.machine.Now().count()) {}

uint64_t Annotations::Begin(Scope scope) {
  context_.scopes_counting_brief_copies += scope.brief_copies_count ? 1 : 0;
  open_[++last_serial_] = std::move(scope);
  return last_serial_;
}

bool Annotations::End(uint64_t serial) {
  const auto scope = open_.find(serial);
  if (scope == open_.end()) return false;
  context_.scopes_counting_brief_copies -= scope->second.brief_copies_count ? 1 : 0;
  open_.erase(scope);
  return true;
}

std::string Annotations::ScopesHere() const {
  std::string names = phase_;
  const int64_t thread = open_.empty() ? 0 : platform::ThreadId();
  size_t depth = 0;
  for (const auto& [serial, scope] : open_) {
    if (scope.thread != 0 && scope.thread != thread) continue;
    if (++depth > kMostNested && !scope.copies_are_intended) continue;
    if (!names.empty()) names += '\0';
    if (scope.copies_are_intended) names += recording::kIntendedMark;
    names += scope.name;
  }
  return names;
}

BlockId Annotations::NewestBlock() const {
  return blocks_.all().empty() ? BlockId{} : blocks_.all().rbegin()->first;
}

std::vector<const Block*> Annotations::BlocksIn(const Extent& extent) const {
  std::vector<const Block*> found;
  for (auto it = blocks_.all().upper_bound(extent.after);
       it != blocks_.all().end() && it->first <= extent.until; ++it) {
    const Block& block = *it->second;
    if (block.pool || block.IsArena() || block.allocator == Allocator::kAdopted ||
        block.record == nullptr)
      continue;
    if (extent.thread == 0 || extent.thread == block.record->thread) found.push_back(&block);
  }
  return found;
}

void Annotations::RecordSurvivors(const Extent& extent, std::string_view scope, ProgramTime check,
                                  uint64_t allowed) {
  const ProgramTime now = context_.clock.Now();
  for (const Block* block : BlocksIn(extent)) {
    const Names names = NamesOf(*block);
    context_.writer.Append(recording::SurvivorRecord{.check = check,
                                                     .time = now,
                                                     .allowed = allowed,
                                                     .block = block->id,
                                                     .size = block->record->size,
                                                     .born = block->born,
                                                     .stack = block->stack,
                                                     .memory = block->memory,
                                                     .allocator = block->allocator,
                                                     .device = block->device},
                           std::string(scope) + '\0' + names.label + '\0' + names.owner);
  }
}

void Annotations::SetLabel(const Block& block, std::string label) {
  Record(block, false, Entry(block).label = std::move(label));
}

void Annotations::SetOwner(const Block& block, std::string owner) {
  Record(block, true, Entry(block).owner = std::move(owner));
}

Annotations::Names Annotations::NamesOf(const Block& block) const {
  const auto names = names_.find(block.id);
  return names != names_.end() ? names->second : Names{};
}

// The names of dead blocks go in batches, so that a free has nothing more to do.
Annotations::Names& Annotations::Entry(const Block& block) {
  if (names_.size() >= sweep_at_) {
    absl::erase_if(names_, [&](const auto& entry) { return blocks_.Find(entry.first) == nullptr; });
    sweep_at_ = std::max(sweep_at_, 2 * names_.size());
  }
  return names_[block.id];
}

void Annotations::Record(const Block& block, bool is_owner, const std::string& name) {
  std::vector<std::string>& known = recorded_[{block.stack, is_owner}];
  if (name.empty() || known.size() == kMostNamesPerStack ||
      std::ranges::find(known, name) != known.end())
    return;
  known.push_back(name);
  context_.writer.Append(recording::BlockNameRecord{block.stack, is_owner}, name);
}

}  // namespace whoholds::tracker
