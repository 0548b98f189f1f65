#include "analysis/account/process_rows.h"

#include <algorithm>

#include "analysis/account/block_rows.h"
#include "analysis/account/object_rows.h"
#include "analysis/account/origins.h"
#include "analysis/heap/dominators.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

std::string NameOfAllocator(const Share& share) {
  if (share.detail == Detail::kGlibc) return "glibc";
  if (share.detail == Detail::kPymalloc) return "pymalloc";
  std::string_view name = known::FileNameOf(share.path);
  if (name.starts_with("lib")) name.remove_prefix(3);
  return std::string(name.substr(0, name.find_first_of("._-")));
}

// Memory that held activations is what they cost, even once the backward pass has freed them.
void AddFreed(const Recording& image, const Share& share, AccountRow like, Drafts& drafts) {
  like.name = NameOfAllocator(share);
  const uint64_t saved = std::min(share.bytes, share.read_by_backward);
  DraftFor(drafts, like)
      .Add({&image, share.bytes > saved ? share.stack : recording::StackId{}}, share.bytes - saved);
  like.role = HolderRole::kSavedForBackward;
  if (saved > 0) DraftFor(drafts, like).Add({&image, share.stack}, saved);
}

}  // namespace

Drafts RowsOfProcess(Run& run, const RunClock& clock, const Recording& image,
                     const Tallied& tally) {
  Drafts drafts;
  Tallied rest{.state = tally.state, .shares = {}};
  for (const Share& share : tally.shares) {
    AccountRow like{.what = share.sort,
                    .memory = share.memory,
                    .detail = share.detail,
                    .estimated = share.is_estimate};
    // Locales and the like, which libc maps by itself.
    if (share.sort == Sort::kFile && share.stack == recording::StackId{} &&
        PackageOf(share.path) == "system libraries")
      like.what = Sort::kRuntime;
    if (like.what == Sort::kRuntime) like.name = PackageOf(share.path);
    if (like.what == Sort::kFreed) {
      AddFreed(image, share, like, drafts);
    } else if (like.what == Sort::kRuntime || like.what == Sort::kOwn) {
      DraftFor(drafts, like).Add({}, share.bytes);
    } else if (like.what == Sort::kSmallBlocks || like.what == Sort::kPool) {
      AddByLine(run, image, share, share.bytes, drafts);
    } else {
      rest.shares.push_back(share);
    }
  }
  AddBlockRows(run, clock, image, rest, drafts);
  AddObjectRows(run, clock, image, rest, drafts);
  return drafts;
}

std::vector<Holder> HostHoldersAtPeak(Run& run, const Recording& image, size_t most) {
  Drafts drafts;
  AddBlockRows(run, RunClock(run), image, TallyAtPeak(run, image), drafts);
  std::multimap<uint64_t, const Draft*, std::greater<>> largest;
  for (const auto& [key, draft] : drafts) largest.emplace(draft.row.bytes, &draft);
  std::map<const Heap*, Dominators> dominators;
  std::vector<Holder> rows;
  for (const auto& [bytes, draft] : largest) {
    if (rows.size() == most || bytes < image.header.min_size) break;
    AccountRow row = Finish(run, *draft);
    if (row.sites.empty()) continue;
    Holder& holder = rows.emplace_back(Holder{.bytes = bytes,
                                              .memory = row.memory,
                                              .sites = std::move(row.sites),
                                              .holders = std::move(row.holders),
                                              .count = row.count,
                                              .role = row.role});
    if (draft->heap == nullptr) continue;
    holder.freed_by_dropping =
        dominators.try_emplace(draft->heap, *draft->heap)
            .first->second.FreedByDropping(*draft->heap->PathTo(draft->block->node)[0]);
  }
  return rows;
}

}  // namespace whoholds::analysis
