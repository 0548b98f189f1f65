#include "analysis/gpu/device_rows.h"

#include <algorithm>

#include "analysis/account/block_rows.h"
#include "analysis/account/origins.h"
#include "analysis/gpu/segment_map.h"
#include "analysis/run/run_clock.h"

namespace whoholds::analysis {
namespace {

using recording::Pool;

// What is free in a private pool is of no use to the rest of the program.
void AddCache(const DeviceMoment& moment, Drafts& drafts) {
  uint64_t rest = moment.cached;
  AccountRow like{.what = Sort::kFreed, .memory = Memory::kDevice, .name = "torch"};
  Draft& general = DraftFor(drafts, like);
  for (const MappedSegment& segment : SegmentsAt(moment)) {
    if (segment.pool != Pool::kGraphs && segment.pool != Pool::kPluggable) continue;
    like.detail = segment.pool == Pool::kGraphs ? Detail::kGraphs : Detail::kPluggable;
    const uint64_t bytes = std::min(rest, segment.Free());
    DraftFor(drafts, like).Add({moment.image, segment.stack}, bytes);
    rest -= bytes;
  }
  general.Add({}, rest);
}

// False if it is none of a library's.
bool AddIfLibrarys(Run& run, const Recording& image, const Share& share, Drafts& drafts) {
  const StackRef stack{&image, share.stack};
  AccountRow like{.what = Sort::kBlocks,
                  .memory = share.memory,
                  .role = HolderRole::kWorkspace,
                  .name = WorkspaceOf(run, stack, share.bytes)};
  if (like.name.empty()) {
    if (share.sort != Sort::kPool) return false;
    like.what = Sort::kPool;
    like.role = HolderRole::kPool;
    like.name = PackageOf(CallingLibrary(run, stack));
  }
  DraftFor(drafts, like).Add(stack, share.bytes);
  return true;
}

}  // namespace

Drafts RowsOfDevice(Run& run, const DeviceMoment& moment, uint64_t most) {
  const Recording& image = *moment.image;
  Drafts drafts;
  Tallied tally = TallyOf(moment);
  std::erase_if(tally.shares,
                [&](const Share& share) { return AddIfLibrarys(run, image, share, drafts); });
  AddBlockRows(run, RunClock(run), image, tally, drafts);
  if (moment.device != recording::kHost) AddCache(moment, drafts);
  uint64_t total = 0;
  for (const auto& [key, draft] : drafts) total += draft.row.bytes;
  for (auto& [key, draft] : drafts) {
    draft.row.pid = image.header.pid;
    if (total > most) draft.Resize(Scaled(draft.row.bytes, most, total));
  }
  return drafts;
}

std::vector<AccountRow> AccountOfDevice(Run& run, Drafts drafts, uint64_t total) {
  std::vector<Draft> rows;
  uint64_t known = 0;
  for (auto& [key, draft] : drafts) known += rows.emplace_back(std::move(draft)).row.bytes;
  std::vector<AccountRow> account = FoldAndFinish(run, std::move(rows), total);
  AddToAccount({.what = Sort::kUnknown, .bytes = SaturatingSub(total, known)}, account);
  return account;
}

void AddToAccount(AccountRow row, std::vector<AccountRow>& account) {
  if (row.bytes == 0) return;
  row.memory = Memory::kDevice;
  const auto place =
      std::ranges::upper_bound(account, row.bytes, std::greater(), &AccountRow::bytes);
  account.insert(place, std::move(row));
}

}  // namespace whoholds::analysis
