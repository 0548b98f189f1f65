#include "analysis/worth/levels.h"

#include <algorithm>
#include <numeric>

#include "analysis/account/shares.h"
#include "analysis/policy.h"
#include "analysis/run/device_names.h"
#include "analysis/tables/timeline.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

// What the process would hold even if the program did nothing but import.
uint64_t FixedBytes(Run& run, const Recording& image) {
  uint64_t bytes = 0;
  for (const Share& share : TallyAtPeak(run, image).shares) {
    const FrameRefs& frames = run.PythonFramesOf({&image, share.stack});
    const auto first = std::ranges::find_if(frames, [](const Frame& frame) {
      return frame.user || frame.file.starts_with(known::kImportMachinery);
    });
    const bool is_fixed = share.sort == Sort::kRuntime || share.sort == Sort::kOwn ||
                          (first != frames.end() && !first->get().user);
    if (is_fixed && share.memory == Memory::kPrivate) bytes += share.bytes;
  }
  return bytes;
}

uint64_t Distance(uint64_t a, uint64_t b) { return std::max(a, b) - std::min(a, b); }

}  // namespace

void Levels::AddOwnReadings(const Trees& trees, const Recording& image) {
  const auto records = image.All<recording::HighsRecord>();
  if (records.empty()) {
    // Their times are the machine's, to which a span's are converted only roughly.
    constexpr uint64_t kError = policy::kSecond / 100;
    for (const auto& [time, bytes] : ReadingsOf(trees, image))
      readings_.push_back({groups_, &image, {time - kError, time + kError}, bytes});
    return;
  }
  AddHighs(image, records.front().record);
}

void Levels::AddHighs(const Recording& image, const recording::HighsRecord& record) {
  for (const recording::HighSample& sample :
       std::span(record.samples).first(std::min<size_t>(record.count, record.samples.size()))) {
    const MachineTime time = image.OnMachineClock(sample.time);
    readings_.push_back(
        {groups_, &image, {time, time}, sample.resident, sample.live, sample.stack});
  }
}

// A process that runs alone measures itself better than the launcher does.
void Levels::AddPolls(const Trees& trees, const Tree& tree) {
  if (tree.images.size() < 2) return;
  for (const Reading& reading : ReadingsOf(trees, tree)) {
    const auto running = std::ranges::count_if(tree.images, [&](const Recording* image) {
      return image->header.started <= reading.time &&
             reading.time <= groups_and_ends_[image].second;
    });
    if (running > 1)
      readings_.push_back({groups_, nullptr, {reading.time, reading.time}, reading.bytes});
  }
}

Levels Levels::OfHost(Run& run, const Trees& trees) {
  Levels levels;
  for (const Tree& tree : trees.all()) {
    const size_t first = levels.readings_.size();
    for (const Recording* image : tree.images) {
      levels.groups_and_ends_[image] = {levels.groups_, trees.EndOf(*image)};
      levels.AddOwnReadings(trees, *image);
    }
    levels.AddPolls(trees, tree);
    ++levels.groups_;
    levels.peak_ += PeakOfTree(trees, tree);
    if (first == levels.readings_.size()) continue;
    const Level top =
        std::ranges::max(std::span(levels.readings_).subspan(first), {}, &Level::bytes);
    uint64_t fixed = 0;
    for (const Recording* image : tree.images) {
      const bool was_there =
          image->header.started <= top.time.end && top.time.begin <= trees.EndOf(*image);
      if (top.image == nullptr ? was_there && run.ParentOf(*image) == nullptr : image == top.image)
        fixed += FixedBytes(run, *image);
    }
    levels.own_peak_ += SaturatingSub(top.bytes, fixed);
  }
  return levels;
}

void Levels::AddReadingsOfGpu(const Recording& image, const recording::DeviceRecord& device) {
  for (const auto& [record, tail] : image.All<recording::DeviceHighsRecord>()) {
    if (record.device == device.device) return AddHighs(image, record.highs);
  }
  keeps_all_ = true;
  for (const recording::DeviceSample& sample :
       std::span(device.samples)
           .first(std::min<size_t>(device.sample_count, device.samples.size())))
    readings_.push_back({groups_, &image, {sample.time, sample.until}, sample.most});
}

Levels Levels::OfDevice(const Run& run, const std::string& name) {
  Levels levels;
  for (const Recording* image : run.images()) {
    for (const auto& [record, tail] : image->All<recording::DeviceRecord>()) {
      if (record.device == recording::kHost ||
          (!name.empty() && DeviceName(run, *image, record.device) != name))
        continue;
      levels.AddReadingsOfGpu(*image, record);
      ++levels.groups_;
      levels.own_peak_ = levels.peak_ += record.at_peak.total;
    }
  }
  return levels;
}

uint64_t Levels::HeldAt(const Level& level, std::span<const HeldSpan> spans) const {
  uint64_t bytes = 0;
  for (const HeldSpan& span : spans) {
    Lifespan time = span.time;
    if (level.image == nullptr) {
      const auto [group, end] = groups_and_ends_.at(span.image);
      if (group != level.group) continue;
      const uint64_t slack = policy::kSlackOfPolls + (policy::kSlackPerByte * span.bytes);
      time = {time.begin - slack, std::min(time.end, end) + slack};
    } else if (level.image != span.image) {
      continue;
    }
    if (time.begin <= level.time.end && level.time.begin <= time.end) bytes += span.bytes;
  }
  return bytes;
}

Levels::Relief Levels::ReliefOf(std::span<const HeldSpan> spans) const {
  Relief relief = None();
  size_t top = 0;  // The reading of this process that has had the most taken off.
  for (size_t i = 0; i < readings_.size(); ++i) {
    const Level& level = readings_[i];
    relief[i] = HeldAt(level, spans);
    // A span has all its bytes until the last of its blocks goes, so one in a fall may have fewer.
    const bool is_falling = i > 0 && level.live < readings_[i - 1].live;
    if (level.image == nullptr || readings_[top].image != level.image || relief[i] > relief[top] ||
        (relief[i] == relief[top] && !is_falling))
      top = i;
    // An allocator may keep what was freed, and that would not be there either. It has done so as
    // far as less is alive now, and as much is resident.
    const Level& then = readings_[top];
    const uint64_t freed = keeps_all_ ? relief[top] : SaturatingSub(then.live, level.live);
    const uint64_t kept = SaturatingSub(freed, Distance(then.bytes, level.bytes));
    relief[i] += std::min(kept, relief[top] - relief[i]);
  }
  return relief;
}

Levels::Top Levels::TopWithout(const Relief& relief) const {
  std::vector<uint64_t> before(groups_);
  std::vector<uint64_t> after(groups_);
  Top top;
  uint64_t highest = 0;
  for (size_t i = 0; i < readings_.size(); ++i) {
    const Level& level = readings_[i];
    const uint64_t bytes = SaturatingSub(level.bytes, relief[i]);
    before[level.group] = std::max(before[level.group], level.bytes);
    after[level.group] = std::max(after[level.group], bytes);
    if (bytes <= highest) continue;
    highest = bytes;
    // Where the fix itself takes bytes off, the last allocation may be the one that it removes.
    const bool has_line = level.stack != recording::StackId{} && relief[i] == 0;
    top.line = has_line ? std::optional(StackRef{level.image, level.stack}) : std::nullopt;
  }
  top.fall = std::accumulate(before.begin(), before.end(), uint64_t{0}) -
             std::accumulate(after.begin(), after.end(), uint64_t{0});
  return top;
}

}  // namespace whoholds::analysis
