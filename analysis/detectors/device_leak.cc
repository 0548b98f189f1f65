// `leak`: device or pinned memory that a native program allocated and never freed.

#include <algorithm>
#include <map>

#include "analysis/detect.h"
#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/detectors/shared/native_garbage.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/words.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis::device_leak {
namespace {

// Once the runtime has unloaded, it drops a cudaFree without telling the driver. Memory from the
// runtime may therefore have been freed by a global's destructor, unseen.
bool IsRuntime(const Frame& frame) {
  return known::LibraryIs(frame.module, known::kCudaRuntime) ||
         known::IsOneOf(known::WithoutParameters(frame.function), known::kCudaRuntimeAllocators);
}

// Under --native-holders, the last snapshot explains a block by a path or by a cycle.
uint64_t ExplainedBytes(Run& run, const Recording& image, recording::StackId stack) {
  const auto& heaps = run.HeapsOf(image);
  uint64_t bytes = BytesInNativeCycles(image, stack);
  if (heaps.empty() || heaps.back().record().moment != recording::Moment::kTeardown) return bytes;
  for (const HeldBlock& block : heaps.back().blocks()) {
    if (block.stack == stack && !block.died.IsSet() && heaps.back().IsAlive(block.node))
      bytes += block.size;
  }
  return bytes;
}

uint64_t ClaimedBytes(const Recording& image, recording::StackId stack, const Claimed& claimed) {
  uint64_t bytes = 0;
  for (const recording::BlockRecord& block : image.live_blocks)
    bytes += block.stack == stack && claimed.contains({&image, block.id}) ? block.size : 0;
  return bytes;
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  Run& run = inquiry.run;
  std::map<std::pair<LineKey, bool>, Finding> lines;
  for (const Recording* image : inquiry.images) {
    // A process that was killed may have been about to free it.
    const bool ended = image->header.ending == recording::Ending::kExit;
    for (const recording::DeviceSiteRecord& site : DeviceSites(*image)) {
      const recording::Tally left = ended ? site.live : recording::Tally{};
      if (site.owner != recording::Owner::kProgram || left.bytes + site.abandoned.bytes == 0 ||
          site.kind == recording::DeviceKind::kRegistered) {
        continue;
      }
      const StackRef stack{image, site.stack};
      const uint64_t bytes =
          SaturatingSub(left.bytes + site.abandoned.bytes,
                        std::max(ExplainedBytes(run, *image, site.stack),
                                 ClaimedBytes(*image, site.stack, inquiry.claimed)));
      const std::vector<Frame> frames = run.SiteOf(stack).stack;
      // An interpreter leaves objects alive at its end, and no snapshot sees a plain address.
      if (bytes == 0 || std::ranges::any_of(frames, &Frame::python)) continue;
      const bool on_host = site.device == recording::kHost;
      const Finding first{.cause = Cause::kNeverFreed,
                          .level = Level::kConfirmed,
                          .burden = {.counts_regardless = true}};
      Finding& finding = lines.try_emplace({run.LineOf(stack).Key(), on_host}, first).first->second;
      finding.memory = on_host ? Memory::kPinned : Memory::kDevice;
      finding.device = on_host ? "" : DeviceName(run, *image, site.device);
      finding.bytes += bytes;
      finding.burden.spans.push_back(SpanOf(*image, PeriodOfStack(*image, site.stack).begin, {},
                                            std::min(bytes, site.at_peak.bytes)));
      if (std::ranges::any_of(frames, IsRuntime) && run.HeapsOf(*image).empty())
        finding.level = Level::kSuspected;
      finding.count += left.count + site.abandoned.count;
      finding.at_peak |= site.at_peak.bytes > 0;
      run.AddSite(finding.sites, stack, SiteRole::kAllocated);
      AddOnce(finding.pids, image->header.pid, SIZE_MAX);
    }
  }
  std::vector<Finding> findings;
  for (auto& [key, finding] : lines) {
    if (inquiry.IsLargeEnough(finding.bytes)) findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace whoholds::analysis::device_leak
