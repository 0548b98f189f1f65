#include "tracker/account/object_types.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/account/pymalloc_pools.h"
#include "tracker/core.h"

namespace whoholds::tracker {
namespace {

constexpr size_t kMostLargerObjects = 200;

std::vector<pymalloc::Slot> SampleOwnObjects(Core& core) {
  const auto is_own = [&](StackId stack) {
    const StackTable::Traits& traits = core.stacks.TraitsOf(stack);
    return traits.maker == Maker::kInterpreter && !traits.IsInImport();
  };
  std::vector<pymalloc::Area> areas;
  for (const auto& [id, block] : core.blocks.all()) {
    if (block->IsArena() && !block->moving && !core.blocks.IsInherited(*block) &&
        is_own(block->stack))
      areas.push_back({block->AddressesOf(block->Whole())});
  }
  std::vector<pymalloc::Slot> slots = pymalloc::SampleSlots(core.context.reader, areas);
  // Those that are too large for a pool come from malloc.
  const size_t step = (core.samples.all().size() / kMostLargerObjects) + 1;
  size_t passed = 0;
  for (const auto& [address, sample] : core.samples.all()) {
    if (passed++ % step == 0 && !sample.is_inherited && is_own(sample.stack))
      slots.push_back({address, step * sample.bytes});
  }
  return slots;
}

}  // namespace

void RecordObjectTypes(Core& core, NameTypeAt name_at) {
  if (!core.context.governor.Allows(Job::kGroupGrowth)) return;
  Task task(core.context, Job::kGroupGrowth);
  task.Count({.items = core.blocks.all().size() + core.samples.all().size()});
  absl::flat_hash_map<std::string, uint64_t> by_type;
  for (const auto& [address, bytes] : SampleOwnObjects(core)) {
    task.Count({.calls = 1});
    if (std::string name = name_at(address); !name.empty()) by_type[std::move(name)] += bytes;
  }
  std::vector<std::pair<uint64_t, std::string>> types;
  types.reserve(by_type.size());
  for (const auto& [name, bytes] : by_type) types.emplace_back(bytes, name);
  std::ranges::sort(types, std::greater());
  recording::ObjectTypesRecord record{.time = core.context.clock.Now()};
  std::string names;
  for (size_t i = 0; i < std::min(types.size(), record.bytes.size()); ++i) {
    record.bytes[i] = types[i].first;
    names += types[i].second + '\0';
  }
  if (!types.empty()) core.context.writer.Append(record, names);
}

}  // namespace whoholds::tracker
