#include "analysis/gpu/device_timeline.h"

#include <algorithm>
#include <map>

#include "analysis/run/clocks.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostLevels = 512;
constexpr double kLongestPinning = 1;  // Seconds.

// The level from each time on.
using Levels = std::map<double, uint64_t>;

Levels LevelsOf(const Run& run, std::span<const DeviceUse> uses) {
  if (uses.empty()) return {};
  const Trees trees(run);
  const Clocks clocks(trees);
  std::map<double, uint64_t> changes;  // Falls wrap round.
  for (const auto& [image, record] : uses) {
    uint64_t level = 0;
    MachineTime last;
    const auto move = [&](MachineTime time, uint64_t to) {
      last = std::max(time, last + 1000);
      changes[Seconds(clocks.Aligned(trees.TreeOf(*image), last).count())] +=
          to - std::exchange(level, to);
    };
    for (const recording::DeviceSample& sample :
         std::span(record.samples)
             .first(std::min<size_t>(record.sample_count, record.samples.size()))) {
      move(sample.time, sample.most);
      move(sample.until, sample.last);
    }
    const MachineTime end = image->timeline.empty() ? MachineTime() : image->timeline.back().time;
    move(std::max(end, image->OnMachineClock(image->header.last_event)), 0);
  }
  uint64_t level = 0;
  for (auto& [time, change] : changes) change = level += change;
  return changes;
}

uint64_t LevelAt(const Levels& levels, double seconds) {
  const auto after = levels.upper_bound(seconds);
  return after == levels.begin() ? 0 : std::prev(after)->second;
}

uint64_t Most(const Levels& levels) {
  uint64_t most = 0;
  for (const auto& [seconds, level] : levels) most = std::max(most, level);
  return most;
}

// The kernel has counted pinned pages already, as whichever kind the driver mapped them. The driver
// brings them in, most often as shared ones, during a call that is counted only when it returns.
void MoveToPinned(const Levels& pinned, double seconds, Peak& peak) {
  uint64_t bytes = LevelAt(pinned, seconds);
  const auto next = pinned.upper_bound(seconds);
  if (next != pinned.end() && next->first < seconds + kLongestPinning)
    bytes = std::max(bytes, std::min(next->second, peak.shared));
  for (uint64_t* kind : {&peak.shared, &peak.private_bytes, &peak.file}) {
    const uint64_t part = std::min(*kind, bytes - peak.pinned);
    *kind -= part;
    peak.pinned += part;
  }
}

// Keeps the highest of each stretch.
Levels ThinnedLevels(const Levels& levels) {
  const size_t stretch = (levels.size() / kMostLevels) + 1;
  Levels kept;
  size_t index = 0;
  for (const auto& level : levels) {
    if (index++ % stretch != 0) {
      if (level.second <= kept.rbegin()->second) continue;
      kept.erase(std::prev(kept.end()));
    }
    kept.insert(level);
  }
  return kept;
}

void Add(const Levels& devices, const Levels& pinned, std::vector<Sample>& timeline, Peak& peak) {
  if (!timeline.empty()) {
    const auto total = [](const Sample& sample) { return sample.bytes.HostTotal(); };
    MoveToPinned(pinned, std::ranges::max(timeline, {}, total).seconds, peak);
  }
  peak.device = Most(devices);
  std::map<double, Peak> samples;
  for (const Sample& sample : timeline) samples[sample.seconds] = sample.bytes;
  for (const auto& [seconds, level] : ThinnedLevels(devices)) {
    const auto after = samples.upper_bound(seconds);
    samples.try_emplace(seconds, after == samples.begin() ? Peak{} : std::prev(after)->second);
  }
  timeline.clear();
  for (auto [seconds, bytes] : samples) {
    bytes.device = LevelAt(devices, seconds);
    MoveToPinned(pinned, seconds, bytes);
    timeline.push_back({seconds, bytes});
  }
}

std::vector<DeviceUse> UsesBy(const Recording* image, std::span<const DeviceUse> uses) {
  std::vector<DeviceUse> own;
  std::ranges::copy_if(uses, std::back_inserter(own),
                       [&](const DeviceUse& use) { return use.image == image; });
  return own;
}

}  // namespace

uint64_t MostTogether(const Run& run, std::span<const DeviceUse> uses) {
  return Most(LevelsOf(run, uses));
}

std::vector<uint64_t> SharesOfMost(const Run& run, std::span<const DeviceUse> uses) {
  const Levels all = LevelsOf(run, uses);
  const auto top = std::ranges::max_element(all, {}, &Levels::value_type::second);
  std::vector<uint64_t> shares;
  for (const DeviceUse& use : uses)
    shares.push_back(top != all.end() ? LevelAt(LevelsOf(run, {&use, 1}), top->first) : 0);
  return shares;
}

std::vector<std::pair<double, uint64_t>> CourseOf(const Run& run, std::span<const DeviceUse> uses) {
  const Levels levels = LevelsOf(run, uses);
  return {levels.begin(), levels.end()};
}

uint64_t MostWithHost(const Run& run, std::span<const DeviceUse> uses, const Report& report) {
  // Managed memory is mapped in the host too, and the kernel counts it there.
  uint64_t managed = 0;
  for (const DeviceUse& use : uses)
    managed += use.record.at_peak.by_kind[static_cast<size_t>(recording::DeviceKind::kManaged)];
  const Levels levels = LevelsOf(run, uses);
  uint64_t most = Most(levels);
  for (const Sample& sample : report.timeline) {
    const uint64_t host = sample.bytes.HostTotal();
    const uint64_t device = LevelAt(levels, sample.seconds);
    most = std::max(most, host + device - std::min({managed, host, device}));
  }
  return most;
}

void AddToTimelines(const Run& run, std::span<const DeviceUse> devices,
                    std::span<const DeviceUse> pinned, Report& report) {
  Add(LevelsOf(run, devices), LevelsOf(run, pinned), report.timeline, report.peak);
  for (size_t i = 0; i < run.images().size(); ++i) {
    const Recording* image = run.images()[i];
    Process& process = report.processes[i];
    Add(LevelsOf(run, UsesBy(image, devices)), LevelsOf(run, UsesBy(image, pinned)),
        process.timeline, process.peak);
  }
}

}  // namespace whoholds::analysis
