#include "analysis/detectors/device_leak.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "analysis/detectors/native_garbage.h"
#include "analysis/run/device_sites.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

// Once the runtime has unloaded, it turns a cudaFree away without a word to the driver.
bool IsRuntime(const Frame& frame) {
  return absl::StrContains(frame.module, "/libcudart") ||
         frame.function.starts_with("cudaMalloc") || frame.function.starts_with("cudaHostAlloc");
}

// Under --native-holders, the last snapshot explains a block by a path or by a cycle.
uint64_t ExplainedBytes(Graph& graph, const Recording& image, recording::StackId stack) {
  const auto& heaps = graph.HeapsOf(image);
  uint64_t bytes = BytesInNativeCycles(image, stack);
  if (heaps.empty() || heaps.back().record().moment != recording::Moment::kTeardown) return bytes;
  for (const HeldBlock& block : heaps.back().blocks()) {
    if (block.stack == stack && block.died == 0 && heaps.back().IsAlive(block.node))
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

std::vector<Finding> FindDeviceLeaks(Graph& graph, uint64_t min_finding, const Claimed& claimed) {
  std::map<std::pair<decltype(Line().Key()), bool>, Finding> lines;
  for (const Recording* image : graph.images()) {
    // A process that was killed may have been about to free it.
    const bool ended = image->header.ending == recording::Ending::kExit;
    for (const recording::DeviceSiteRecord& site : DeviceSites(*image)) {
      const recording::Tally left = ended ? site.live : recording::Tally{};
      if (site.owner != recording::Owner::kProgram || left.bytes + site.abandoned.bytes == 0 ||
          site.kind == recording::DeviceKind::kRegistered) {
        continue;
      }
      const StackRef stack{image, site.stack};
      const uint64_t bytes = SaturatingSub(left.bytes + site.abandoned.bytes,
                                           std::max(ExplainedBytes(graph, *image, site.stack),
                                                    ClaimedBytes(*image, site.stack, claimed)));
      const std::vector<Frame> frames = graph.SiteOf(stack, "").stack;
      // An interpreter leaves objects alive at its end, and no snapshot sees a plain address.
      if (bytes == 0 || std::ranges::any_of(frames, &Frame::python)) continue;
      const bool on_host = site.device == recording::kHost;
      Finding& finding = lines[{graph.LineOf(stack).Key(), on_host}];
      finding.memory = on_host ? "pinned" : "device";
      finding.device = on_host ? "" : DeviceName(site.device);
      finding.bytes += bytes;
      if (std::ranges::any_of(frames, IsRuntime) && graph.HeapsOf(*image).empty())
        finding.level = "suspected";
      finding.count += left.count + site.abandoned.count;
      finding.at_peak |= site.at_peak.bytes > 0;
      graph.AddSite(finding.sites, stack, "allocated");
      AddOnce(finding.pids, image->header.pid, SIZE_MAX);
    }
  }
  std::vector<Finding> findings;
  for (auto& [key, finding] : lines) {
    if (finding.bytes < min_finding) continue;
    finding.kind = "leak";

    finding.detail = Counted(finding.count, "allocation");
    finding.evidence = "no call freed it before its context or the program ended";
    if (finding.level.empty()) {
      finding.level = "confirmed";
    } else {
      finding.evidence +=
          ", unless a global's destructor tried after the runtime had unloaded; --native-holders "
          "tells";
    }
    finding.advice =
        "Free it when it is done with, or give it an owner that does, such as a std::unique_ptr "
        "with a deleter.";
    findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace whoholds::analysis
