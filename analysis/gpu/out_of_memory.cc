#include "analysis/gpu/out_of_memory.h"

#include <algorithm>
#include <numeric>

#include "analysis/account/origins.h"
#include "analysis/gpu/device_rows.h"
#include "analysis/gpu/expandable.h"
#include "analysis/gpu/fragmentation.h"
#include "analysis/policy.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/run_clock.h"
#include "analysis/tables/holders.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::FailureRecord;

// Torch's cache asks the driver for a whole segment.
uint64_t AskedOfDriver(const Recording& image, const FailureRecord& failure) {
  const bool has_cache =
      std::ranges::any_of(PiecesOf(image, failure.device), &recording::PieceRecord::IsSegment);
  return has_cache ? known::TorchSegmentFor(failure.requested) : failure.requested;
}

// What the driver had left, as far as the program could have taken it.
uint64_t UsableRoom(const FailureRecord& failure, uint64_t asked) {
  const uint64_t free = failure.room.free;
  if (free < asked) return free;
  const uint64_t given = SaturatingSub(free, policy::kKeptBackByDriver);
  return given < asked ? given : 0;
}

void AddFragmentation(Run& run, const DeviceMoment& moment, const FailureRecord& failure,
                      uint64_t usable, OutOfMemory& out) {
  out.fragmentation = FragmentationAt(run, moment);
  const uint64_t fixed = FixedSegmentBytes(moment);
  if (!out.fragmentation || fixed == 0) return;
  const auto pages = ReplayAsExpandable(PiecesOf(*moment.image, moment.device),
                                        moment.instant.pieces_until, failure.requested);
  if (!pages) return;
  // Before it gives up, torch unmaps every page that no tensor touches.
  out.fragmentation->expandable_saves = SaturatingSub(fixed, pages->in_use);
  out.facts.expandable_fits = pages->with_request <= fixed + usable;
}

void AddFactsOfStep(Run& run, const Recording& image, const FailureRecord& failure,
                    OutOfMemory& out) {
  OutOfMemory::Facts& facts = out.facts;
  facts.by_batch = failure.requested;
  for (const AccountRow& row : out.account) {
    if (row.role == HolderRole::kSavedForBackward) facts.activations += row.bytes;
    if (row.role == HolderRole::kTemporaries || row.role == HolderRole::kBatch)
      facts.by_batch += row.bytes;
  }
  facts.by_batch += facts.activations;
  const Phase phase = PhaseOf(run, {&image, failure.stack});
  facts.is_in_optimizer = phase == Phase::kOptimizer;
  facts.is_in_step = !facts.is_in_optimizer && (phase != Phase::kNone || facts.activations > 0);
  facts.is_in_foreach =
      std::ranges::any_of(run.PythonFramesOf({&image, failure.stack}), [](const Frame& frame) {
        return !frame.user && frame.function.starts_with(known::kTorchForeachStep);
      });
  uint64_t read = 0;
  uint64_t unread = 0;
  for (const recording::DeviceSiteRecord& site : DeviceSites(image)) {
    facts.has_trained |= site.read_by_backward > 0;
    if (site.at_failure.bytes > 0 && PhaseOf(run, {&image, site.stack}) == Phase::kForward)
      (site.read_by_backward > 0 ? read : unread) += site.at_failure.bytes;
  }
  facts.is_training = phase == Phase::kBackward || (facts.has_trained && read >= unread);
}

}  // namespace

const Recording* LastRefused(const Run& run) {
  const Recording* image = nullptr;
  MachineTime last;
  for (const Recording* each : run.images()) {
    const auto failure = RefusalOf(*each);
    if (failure && each->OnMachineClock(failure->time) >= last)
      std::tie(image, last) = std::pair(each, each->OnMachineClock(failure->time));
  }
  return image;
}

std::optional<OutOfMemory> FindOutOfMemory(Run& run) {
  const Recording* image = LastRefused(run);
  if (image == nullptr) return std::nullopt;
  const FailureRecord last = RefusalOf(*image).value_or(FailureRecord{});
  const DeviceMoment moment = DeviceMoment::AtRefusal(*image, last);
  const uint64_t asked = AskedOfDriver(*image, last);
  const uint64_t usable = UsableRoom(last, asked);
  std::vector<recording::StackId> stacks;
  OutOfMemory out{
      .device = DeviceName(run, *image, last.device),
      .pid = image->header.pid,
      .seconds = RunClock(run).SecondsOf(*image, last.time),
      .requested = last.requested,
      .in_use = last.in_use,
      .cached = last.cached,
      .site = run.SiteOf({image, last.stack}, SiteRole::kAllocated),
      .holders = RowsByLine(run, moment, stacks),
      .lacking = asked - usable,
      .account = AccountOfDevice(run, RowsOfDevice(run, moment, moment.total), moment.total),
      .facts = {.hit_limit = last.room.free >= asked + policy::kKeptBackByDriver,
                .shares_ram = HasIntegratedGpu(*image)}};
  for (const Recording* each : run.images())
    out.count += RefusalOf(*each).value_or(FailureRecord{}).count;
  for (size_t i = 0; i < stacks.size(); ++i)
    out.holders[i].holders = HoldersNear(run, *image, stacks[i], moment.seen.value_or(last.time));
  if (last.room.capacity > 0) {
    out.room = last.room;
    AddToAccount({.what = Sort::kRuntime,
                  .detail = Detail::kOthers,
                  .bytes = SaturatingSub(last.room.capacity, last.room.free + moment.total)},
                 out.account);
  }
  AddFragmentation(run, moment, last, usable, out);
  AddFactsOfStep(run, *image, last, out);
  return out;
}

std::vector<size_t> FindingsThatMakeRoom(const Report& report) {
  if (!report.out_of_memory) return {};
  std::vector<size_t> order(report.findings.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return report.findings[i].at_refusal; });
  uint64_t freed = 0;
  for (size_t count = 0; count < order.size();) {
    freed += report.findings[order[count++]].at_refusal;
    if (freed == 0 || freed < report.out_of_memory->lacking) continue;
    order.resize(count);
    std::ranges::sort(order);
    return order;
  }
  return {};
}

}  // namespace whoholds::analysis
