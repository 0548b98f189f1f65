#include "analysis/account/block_rows.h"

#include <algorithm>
#include <set>

#include "analysis/account/origins.h"
#include "analysis/heap/holder_paths.h"
#include "analysis/heap/roles.h"
#include "analysis/policy.h"

namespace whoholds::analysis {
namespace {

using recording::StackId;

bool IsModelState(HolderRole role) {
  return role >= HolderRole::kWeights && role <= HolderRole::kOptimizerState;
}

class BlockRows {
 public:
  BlockRows(Run& run, const RunClock& clock, const Recording& image, const Tallied& tally,
            Drafts& drafts)
      : run_(run), clock_(clock), image_(image), tally_(tally), drafts_(drafts) {
    for (const Share& share : tally.shares) {
      if (share.sort != Sort::kBlocks && share.sort != Sort::kFile) continue;
      left_[share.stack].push_back(share);
      has_modules_ |= PhaseAt(share.stack) == Phase::kForward;
    }
  }

  void Add() {
    std::vector<const Heap*> heaps;
    for (const Heap& heap : run_.HeapsOf(image_)) {
      if (heap.record().moment != Moment::kCollection) heaps.push_back(&heap);
    }
    std::ranges::stable_sort(heaps, {}, [&](const Heap* heap) { return DistanceTo(*heap); });
    for (const Root wanted : {Root::kRunning, Root::kReturning, Root::kGone}) {
      for (const Heap* heap : heaps) AddSeen(*heap, wanted, heap == heaps.front());
    }
    for (const Heap* heap : heaps) AddLikeSeen(*heap);
    for (auto& [stack, shares] : left_) {
      for (const Share& share : shares) AddUnseen(share);
    }
  }

 private:
  // The call whose variable a path starts at, at the time of the tally.
  enum class Root : uint8_t { kRunning, kReturning, kGone };

  // Many a peak ends as a call returns and releases its variables. The stack then lacks that call.
  Root RootOf(const Heap& heap, const Path& path, const HeldBlock& block) const {
    if (path.empty() || running_.MayHold(heap.LabelOf(*path[0]))) return Root::kRunning;
    const bool goes_with_it = heap.record().time <= state_.time && block.died.IsSet() &&
                              block.died <= state_.time + policy::kLasting;
    return goes_with_it ? Root::kReturning : Root::kGone;
  }

  uint64_t DistanceTo(const Heap& heap) const {
    const ProgramTime time = tally_.seen.value_or(state_.time);
    return heap.record().time.Since(time) + time.Since(heap.record().time);
  }

  Phase PhaseAt(StackId stack) {
    const auto [entry, is_new] = phases_.try_emplace(stack);
    if (is_new) entry->second = PhaseOf(run_, {&image_, stack});
    return entry->second;
  }

  bool WasAlive(const HeldBlock& block) const {
    return block.id <= state_.last_block && block.born <= state_.time &&
           (!block.died.IsSet() || block.died >= state_.time);
  }

  bool HasBytesLeft(StackId stack) const {
    const auto shares = left_.find(stack);
    return shares != left_.end() &&
           std::ranges::any_of(shares->second, [](const Share& share) { return share.bytes > 0; });
  }

  // Inputs come from outside the model, and backward reads them too.
  HolderRole RoleOfSaved(StackId stack) {
    const Phase phase = PhaseAt(stack);
    return phase == Phase::kLoading || (phase == Phase::kNone && has_modules_)
               ? HolderRole::kBatch
               : HolderRole::kSavedForBackward;
  }

  HolderRole RoleOfUnheld(StackId stack) {
    const Phase phase = PhaseAt(stack);
    return phase == Phase::kNone      ? HolderRole::kNone
           : phase == Phase::kLoading ? HolderRole::kBatch
                                      : HolderRole::kTemporaries;
  }

  void AddSeen(const Heap& heap, Root wanted, bool is_nearest) {
    for (const HeldBlock& block : heap.blocks()) {
      if (!tally_.Covers(block) || !WasAlive(block) || !HasBytesLeft(block.stack) ||
          placed_.contains(block.id)) {
        continue;
      }
      // A variable with a bare address on a GPU may have been given another since.
      if (tally_.device && !is_nearest && heap.record().time < state_.time && !heap.IsOwned(block))
        continue;
      const Path path = heap.PathTo(block.node);
      // Garbage stays garbage, but it may have been in use before.
      if (path.empty() && heap.record().time > state_.time + policy::kLasting) continue;
      if (RootOf(heap, path, block) != wanted) continue;
      const bool has_holder = !path.empty() && wanted != Root::kGone;
      HolderRole role = path.empty() ? HolderRole::kUnreachable : RoleOf(heap, path);
      const bool is_users = has_holder && path[0]->kind != EdgeKind::kLibraryRoot &&
                            path[0]->kind != EdgeKind::kNativeRoot;
      const bool is_read = (block.fate & recording::kUsedByBackward) != 0;
      if (is_read && (role == HolderRole::kNone || role == HolderRole::kSavedForBackward))
        role = RoleOfSaved(block.stack);
      if (role == HolderRole::kNone && (!is_users || PhaseAt(block.stack) == Phase::kLoading))
        role = RoleOfUnheld(block.stack);
      if (role == HolderRole::kNone && !has_holder) continue;
      placed_.insert(block.id);
      const bool is_by_holder = has_holder && (is_users || role == HolderRole::kNone);
      Place(heap, block, role, is_by_holder ? RowKey(heap, path, role) : "", has_holder);
    }
  }

  // Each step makes gradients and the like anew, and a snapshot may have seen only another step's.
  void AddLikeSeen(const Heap& heap) {
    std::map<StackId, uint64_t> excess;  // Over what the stack has in such roles already.
    for (const HeldBlock& block : heap.blocks()) {
      if (!tally_.Covers(block) || WasAlive(block) || !HasBytesLeft(block.stack)) continue;
      const Path path = heap.PathTo(block.node);
      const HolderRole role = RoleOf(heap, path);
      if (!IsModelState(role) || (excess[block.stack] += block.size) <= in_state_[block.stack])
        continue;
      const bool is_users =
          path[0]->kind == EdgeKind::kUserRoot && running_.MayHold(heap.LabelOf(*path[0]));
      Place(heap, block, role, is_users ? RowKey(heap, path, role) : "", false);
    }
  }

  void Place(const Heap& heap, const HeldBlock& block, HolderRole role, const std::string& key,
             bool has_holder) {
    uint64_t room = block.size;
    if (IsModelState(role)) in_state_[block.stack] += block.size;
    for (Share& share : left_[block.stack]) {
      const uint64_t bytes = std::min(room, share.bytes);
      if (bytes == 0) continue;
      room -= bytes;
      share.bytes -= bytes;
      if ((block.fate & recording::kUsedByBackward) != 0)
        share.read_by_backward = SaturatingSub(share.read_by_backward, bytes);
      Draft& draft = AddWithRole(share, bytes, role, key);
      draft.row.count += WasAlive(block) ? 1 : 0;
      draft.row.estimated |= !WasAlive(block);
      // A temporary's holder is some variable deep in a library, and changes from line to line.
      if (!has_holder || role == HolderRole::kTemporaries ||
          (draft.block != nullptr && draft.block->size >= block.size)) {
        continue;
      }
      draft.heap = &heap;
      draft.block = &block;
      draft.row.holders = {PathText(heap, heap.PathTo(block.node))};
      draft.row.holders_seconds = std::nullopt;
      if (DistanceTo(heap) > policy::kLasting)
        draft.row.holders_seconds = clock_.SecondsOf(image_, heap.record().time);
    }
  }

  Draft& AddWithRole(const Share& share, uint64_t bytes, HolderRole role, const std::string& key) {
    const StackRef stack{&image_, share.stack};
    Draft& draft = DraftFor(drafts_,
                            {.what = share.sort,
                             .memory = share.memory,
                             .detail = share.detail,
                             .role = role,
                             .name = share.path},
                            share.sort == Sort::kFile ? "" : key);
    draft.Add(stack, bytes);
    if (role == HolderRole::kSavedForBackward) draft.parts[ModuleOf(run_, stack)] += bytes;
    if (role == HolderRole::kTemporaries) {
      const Phase phase = PhaseAt(share.stack);
      draft.parts[phase == Phase::kForward    ? "forward"
                  : phase == Phase::kBackward ? "backward"
                                              : "optimizer"] += bytes;
    }
    return draft;
  }

  void AddUnseen(const Share& share) {
    const uint64_t saved = std::min(share.bytes, share.read_by_backward);
    if (saved > 0) AddWithRole(share, saved, RoleOfSaved(share.stack), "");
    const HolderRole role = RoleOfUnheld(share.stack);
    if (role == HolderRole::kNone || share.sort == Sort::kFile) {
      AddByLine(run_, image_, share, share.bytes - saved, drafts_);
    } else if (share.bytes > saved) {
      AddWithRole(share, share.bytes - saved, role, "");
    }
  }

  Run& run_;
  const RunClock& clock_;
  const Recording& image_;
  const Tallied& tally_;
  const recording::TallyState& state_ = tally_.state;
  Drafts& drafts_;
  std::map<StackId, std::vector<Share>> left_;  // With the bytes that are in no row yet.
  std::map<StackId, Phase> phases_;
  std::map<StackId, uint64_t> in_state_;
  std::set<recording::BlockId> placed_;
  RunningCalls running_{run_, {&image_, state_.stack}};
  bool has_modules_ = false;
};

}  // namespace

void AddBlockRows(Run& run, const RunClock& clock, const Recording& image, const Tallied& tally,
                  Drafts& drafts) {
  BlockRows(run, clock, image, tally, drafts).Add();
}

}  // namespace whoholds::analysis
