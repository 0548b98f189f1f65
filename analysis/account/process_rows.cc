#include "analysis/account/process_rows.h"

#include <algorithm>

#include "analysis/account/block_rows.h"
#include "analysis/account/object_rows.h"
#include "analysis/account/origins.h"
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
  return HoldersAmong(run, drafts, image.header.min_size, most);
}

}  // namespace whoholds::analysis
