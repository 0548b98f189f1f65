#include "analysis/detectors/growth/owners.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "analysis/heap/dominators.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/policy.h"
#include "recording/format/job_format.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

// A model that is being built, its gradients, an optimizer's state and what a backward pass needs
// all grow for good reason.
bool LeadsToRightfulGrowth(const Heap& heap, const GraphEdge& edge) {
  const std::string_view name = AttributeName(heap, edge);
  const bool is_module_table = (name == known::kTorchParameters || name == known::kTorchBuffers) &&
                               known::IsOneOf(heap.NameOf(edge.to), known::kDictionaryTypes);
  const bool is_gradient = name == known::kTorchGradient && heap.node(edge.from).view_bytes != 0;
  return is_module_table || is_gradient || heap.LabelOf(edge) == known::kTorchParameterKey ||
         edge.kind == EdgeKind::kGradFn;
}

// A comprehension's list, or a local of a library's function, is a result in the making. An event
// loop's locals lead on to those of the user's coroutines.
bool IsBeingBuilt(const Run& run, const Recording& image, const std::string& path) {
  const std::string root = path.substr(0, path.find(" -> "));
  const std::string function = FunctionOfRoot(root);
  if (function.empty() || absl::StrContains(path.substr(root.size()), "local ")) return false;
  return root.ends_with("() temporary") || !run.IsUsersFunction(image, function);
}

// What a variable of the user's gets only after this was built somewhere out of sight.
ProgramTime LateIn(ProgramPeriod growth) {
  return growth.end - policy::kEdgeOfGrowth.Of(growth.length());
}

// Its size follows that of the input. A pile has old blocks too, and a hook runs outside `forward`.
bool IsRenewedByForward(Run& run, StackRef stack, const std::vector<const HeldBlock*>& blocks,
                        ProgramPeriod growth) {
  if (std::ranges::any_of(blocks,
                          [&](const HeldBlock* block) { return block->born < LateIn(growth); }))
    return false;
  for (const Frame& frame : run.PythonFramesOf(stack)) {
    if (frame.file.ends_with(known::kTorchModuleCall.file)) return false;
    if (frame.function == known::kTorchForward) return true;
  }
  return false;
}

std::string Resettable(const Heap& heap, const Path& path) {
  for (size_t i = path.size(); i-- > 0;) {
    if ((heap.node(path[i]->to).methods & recording::kReset) != 0 &&
        !heap.LibraryOf(path[i]->to).empty())
      return ReferenceText(heap, Path(path.begin(), path.begin() + static_cast<ptrdiff_t>(i) + 1));
  }
  return "";
}

// By a sample, since the paths along a linked list are as long as the list.
bool HasMostOf(const Heap& heap, const GraphEdge& root,
               const std::vector<const HeldBlock*>& blocks) {
  constexpr size_t kMostSampledPaths = 64;
  int lead = 0;
  for (size_t i = 0; i < blocks.size(); i += 1 + (blocks.size() / kMostSampledPaths))
    lead += heap.PathTo(blocks[i]->node)[0] == &root ? 1 : -1;
  return lead > 0;
}

// Each is replaced in turn, and only the threads that have one become more.
bool AreShortLived(const std::vector<const HeldBlock*>& blocks, ProgramPeriod growth) {
  const auto brief = std::ranges::count_if(blocks, [&](const HeldBlock* block) {
    return block->died.IsSet() &&
           block->died.Since(block->born) < policy::kLifeOfReplaced.Of(growth.length());
  });
  return 2 * static_cast<size_t>(brief) > blocks.size();
}

// In the middle of a statement, the interpreter's own stack refers to the container too, which
// shows as a reference that nothing explains. A snapshot at a sleep tells the two apart.
bool IsOneOfSeveral(const Heap& heap, const GraphEdge& root, const Heap* at_sleep) {
  if (Dominators(heap).FreedByDropping(root) > 0) return false;
  const auto is_unexplained = [&](const GraphEdge* other) {
    return other != &root && other->to == root.to && other->kind == EdgeKind::kNativeRoot;
  };
  if (at_sleep == nullptr || std::ranges::none_of(heap.From(Heap::kRoot), is_unexplained))
    return true;
  const auto roots = at_sleep->From(Heap::kRoot);
  const auto same = std::ranges::find(
      roots, heap.LabelOf(root), [&](const GraphEdge* each) { return at_sleep->LabelOf(*each); });
  return same == roots.end() || Dominators(*at_sleep).FreedByDropping(**same) == 0;
}

// How many of a group's objects take so many of its bytes.
uint64_t ObjectsIn(uint64_t bytes, const recording::CountedGroupRecord& counted) {
  const double share = static_cast<double>(bytes) / static_cast<double>(counted.group.bytes);
  return static_cast<uint64_t>(std::round(share * static_cast<double>(counted.group.objects)));
}

}  // namespace

std::optional<Owner> OwnerOfBlocks(Run& run, const Recording& image, recording::StackId stack,
                                   ProgramPeriod growth) {
  // The last snapshot while it grew, or else the first after.
  const Heap* best = nullptr;
  const Heap* at_sleep = nullptr;  // The last such that was the best.
  std::vector<const HeldBlock*> blocks;
  bool was_looked_for = false;
  bool was_seen_early = false;
  for (const Heap& heap : run.HeapsOf(image)) {
    const ProgramTime time = heap.record().time;
    if (heap.record().moment == Moment::kCollection || time < growth.begin) continue;
    if (best != nullptr && time > growth.end) break;
    was_looked_for |= time < LateIn(growth) && heap.record().cut_short == 0;
    std::vector<const HeldBlock*> held;
    for (const HeldBlock& block : heap.blocks()) {
      if (block.stack == stack && heap.IsAlive(block.node)) held.push_back(&block);
    }
    was_seen_early |= time < LateIn(growth) && !held.empty();
    // Of a pile that only a library's global leads to, most snapshots see just the newest.
    if (!held.empty() && held.size() + 1 >= blocks.size()) {
      if (heap.record().moment == Moment::kSleep) at_sleep = &heap;
      std::tie(best, blocks) = std::pair(&heap, std::move(held));
    }
    const auto site =
        std::ranges::find(image.allocation_sites, stack, &recording::AllocationSiteRecord::stack);
    if (best != nullptr && site != image.allocation_sites.end() &&
        blocks.size() * blocks.back()->size < policy::kSeenOfPile.Of(site->most_at_once)) {
      best = at_sleep = nullptr;
      blocks.clear();
    }
  }
  if (best == nullptr) return std::nullopt;
  const HeldBlock& block = *blocks[(blocks.size() - 1) / 2];
  const Path path = best->PathTo(block.node);
  Owner owner{.path = PathText(*best, path),
              .resettable = Resettable(*best, path),
              .is_from_file = (block.fate & recording::kFromFile) != 0,
              .count = blocks.size()};
  owner.is_one_of_several = IsOneOfSeveral(*best, *path[0], at_sleep);
  const bool is_in_one_place = HasMostOf(*best, *path[0], blocks);
  owner.can_be_queue =
      is_in_one_place && (owner.is_one_of_several || !IsOfWorkerThread(owner.Variable()));
  owner.items = std::vector<std::string>(absl::StrSplit(owner.path, " -> ")).back();
  const auto site =
      std::ranges::find(image.allocation_sites, stack, &recording::AllocationSiteRecord::stack);
  owner.is_rebuilt = blocks.size() <= policy::kMostBlocksOfOneBuffer &&
                     site != image.allocation_sites.end() &&
                     site->total_blocks > policy::kFewestSteps &&
                     site->total_bytes >= policy::kRebuiltIfAllocated * site->most_at_once;
  // A model's output, or attention's keys and values. One buffer in a module may well be a leak.
  const bool is_output_or_of_layers = blocks.size() > policy::kMostBlocksOfOneBuffer ||
                                      owner.path == owner.Variable() + " -> " + owner.items;
  owner.is_rightful =
      std::ranges::any_of(
          path, [&](const GraphEdge* edge) { return LeadsToRightfulGrowth(*best, *edge); }) ||
      (!owner.is_rebuilt && IsBeingBuilt(run, image, owner.path)) ||
      (!owner.is_rebuilt && IsOfWorkerThread(owner.Variable()) && !is_in_one_place &&
       AreShortLived(blocks, growth)) ||
      (is_output_or_of_layers &&
       IsRenewedByForward(run, {&image, stack}, blocks, {growth.begin, best->record().time}));
  owner.is_rightful |= was_looked_for && !was_seen_early && path[0]->kind == EdgeKind::kUserRoot;
  return owner;
}

std::vector<Owner> OwnersOfObjects(Run& run, const Recording& image, ProgramPeriod growth,
                                   uint64_t bytes) {
  struct Seen {
    Owner owner;
    uint64_t first = 0;
    bool was_early = false;
  };
  std::map<std::string, Seen> by_path;
  const MachineTime begin = image.OnMachineClock(growth.begin);
  const MachineTime end = image.OnMachineClock(growth.end);
  for (const auto& [record, tail] : image.All<recording::CountedGroupRecord>()) {
    const std::vector<std::string> texts = absl::StrSplit(std::string(tail), '\0');
    Seen& seen = by_path[WithoutIndices(texts[0])];
    if (record.group.time <= begin) seen.first = record.group.bytes;
    // After a late start, what the first census has beyond all that was allocated was there before.
    if (seen.owner.path.empty() && image.header.ending == Ending::kStopped)
      seen.first = std::max(seen.first, SaturatingSub(record.group.bytes, record.small_bytes));
    seen.was_early |= record.is_librarys != 0 ||
                      (record.group.time < image.OnMachineClock(LateIn(growth)) &&
                       record.group.bytes < seen.first + bytes - policy::kEdgeOfGrowth.Of(bytes));
    if (record.group.time > end && seen.owner.bytes > 0) continue;
    const std::vector<std::string> steps = absl::StrSplit(texts[0], " -> ");
    const uint64_t added = SaturatingSub(record.group.bytes, seen.first);
    const uint64_t count = added > seen.owner.bytes ? ObjectsIn(added, record) : seen.owner.count;
    seen.owner = {.path = absl::StrJoin(FoldRepeats(steps), " -> "),
                  .items = absl::StrJoin(texts.begin() + 1, texts.end(), ", "),
                  .is_rightful = !seen.was_early,
                  .count = count,
                  .bytes = std::max(seen.owner.bytes, added),
                  .container = record.group.lines.container};
  }
  std::vector<Owner> owners;
  for (auto& [path, seen] : by_path) {
    seen.owner.is_rightful = seen.owner.is_rightful || IsBeingBuilt(run, image, seen.owner.path);
    seen.owner.can_be_queue = !IsOfWorkerThread(seen.owner.Variable());
    if (seen.owner.bytes > 0) owners.push_back(std::move(seen.owner));
  }
  std::ranges::stable_sort(owners, std::greater(), &Owner::bytes);
  return owners;
}

std::string TypesOfObjects(const Recording& image, ProgramPeriod growth) {
  std::vector<std::string> main;
  for (const auto& [record, tail] : image.All<recording::ObjectTypesRecord>()) {
    if (record.time < growth.begin || (record.time > growth.end && !main.empty())) continue;
    const std::vector<std::string> names =
        absl::StrSplit(std::string(tail), '\0', absl::SkipEmpty());
    main.clear();
    for (size_t i = 0; i < std::min(names.size(), record.bytes.size()); ++i) {
      if (record.bytes[i] >= policy::kMadeByLine.Of(record.bytes[0])) main.push_back(names[i]);
    }
  }
  return absl::StrJoin(main, ", ");
}

}  // namespace whoholds::analysis
