#include "analysis/tables/timeline.h"

#include <algorithm>

#include "analysis/policy.h"
#include "analysis/run/clocks.h"
#include "analysis/tables/peak.h"
#include "analysis/words.h"
#include "recording/format/series.h"
#include "recording/installed_paths.h"

namespace whoholds::analysis {
namespace {

using recording::BytesByMemory;
using recording::Sum;
using recording::TimelineSample;

constexpr size_t kMostSamples = 1024;
constexpr size_t kPrivate = 0;
constexpr size_t kFile = 1;
constexpr size_t kShared = 2;

uint64_t TotalOf(const TimelineSample& sample) { return Sum(sample.kernel); }

// The process's own samples, the highest of them reconciled as its peak is.
Samples OwnSamples(const Recording& image) {
  Samples samples = image.timeline;
  for (TimelineSample& sample : samples)
    sample.kernel = {sample.kernel[kPrivate], sample.kernel[kFile], sample.kernel[kShared]};
  const Peak peak = PeakOf(image.header.peak);
  const BytesByMemory top = {peak.private_bytes, peak.file, peak.shared};
  if (samples.empty()) return {{image.header.started, top}};
  const auto highest = std::ranges::max_element(samples, {}, TotalOf);
  // Only the peak says how much of a file was mapped twice.
  for (TimelineSample& sample : samples) {
    const uint64_t over = SaturatingSub(TotalOf(sample), Sum(top));
    sample.kernel[kFile] = SaturatingSub(sample.kernel[kFile], over);
  }
  highest->kernel = top;
  return samples;
}

// The same, less the share of its mapped pages that belongs to other processes.
Samples OwnShare(const Trees& trees, const Recording& image) {
  Samples samples = OwnSamples(image);
  const Member* member = trees.MemberOf(image);
  if (member == nullptr) return samples;
  const BytesByMemory& kernel = image.header.peak.kernel;
  for (const auto& [kind, others] : {std::pair(kFile, member->record.others_file),
                                     std::pair(kShared, member->record.others_shared)}) {
    const uint64_t own = SaturatingSub(kernel[kind], others);
    for (TimelineSample& sample : samples) sample.kernel[kind] = std::min(sample.kernel[kind], own);
  }
  return samples;
}

// A series that holds each sample until the next, and is zero from `end` on.
struct Stretch {
  Samples samples;
  MachineTime end{};
};

// Adds them up. Without `share_files` all kinds add; with it, mapped pages are taken to be the
// same in each.
Samples Combine(const std::vector<Stretch>& stretches, bool share_files) {
  struct Step {
    TimelineSample sample;
    size_t stretch;
    bool ends;
  };
  std::vector<Step> steps;
  for (size_t i = 0; i < stretches.size(); ++i) {
    const auto& [samples, end] = stretches[i];
    for (const TimelineSample& sample : samples) steps.push_back({sample, i, false});
    if (!samples.empty()) steps.push_back({{std::max(end, samples.back().time), {}}, i, true});
  }
  std::ranges::stable_sort(steps, {}, [](const Step& step) { return step.sample.time; });
  std::map<size_t, BytesByMemory> current;
  Samples combined;
  for (const Step& step : steps) {
    current[step.stretch] = step.sample.kernel;
    if (step.ends) current.erase(step.stretch);
    if (current.empty()) continue;
    BytesByMemory total{};
    for (const auto& [stretch, bytes] : current) {
      total[kPrivate] += bytes[kPrivate];
      for (const size_t kind : {kFile, kShared})
        total[kind] = share_files ? std::max(total[kind], bytes[kind]) : total[kind] + bytes[kind];
    }
    combined.push_back({step.sample.time, total});
  }
  return combined;
}

// With nobody outside to ask the kernel. What a child inherited is counted in its parent alone.
Samples Estimate(const Trees& trees, const Tree& tree) {
  std::vector<Stretch> stretches;
  for (const Recording* image : tree.images) {
    Samples samples = OwnSamples(*image);
    if (!image->forked_from.empty() && tree.images.front() != image) {
      const uint64_t inherited = samples.front().kernel[kPrivate];
      for (TimelineSample& sample : samples)
        sample.kernel[kPrivate] = SaturatingSub(sample.kernel[kPrivate], inherited);
    }
    stretches.push_back({std::move(samples), trees.EndOf(*image)});
  }
  return Combine(stretches, true);
}

Samples SamplesOf(const Trees& trees, const Tree& tree) {
  if (tree.samples.empty()) return Estimate(trees, tree);
  Samples samples = tree.samples;
  const uint64_t polled = TotalOf(std::ranges::max(samples, {}, TotalOf));
  const MachineTime last = tree.record.last_poll;
  // A tree holds no less than any process in it, whose own measurements miss no high.
  for (const Recording* image : tree.images) {
    const Samples own = OwnShare(trees, *image);
    const TimelineSample top = std::ranges::max(own, {}, TotalOf);
    if (TotalOf(top) > polled) samples.push_back(top);
  }
  // The program may outlive a launcher that is killed.
  if (tree.record.finished == 0) {
    std::ranges::copy_if(Estimate(trees, tree), std::back_inserter(samples),
                         [&](const TimelineSample& sample) { return sample.time > last; });
  }
  std::ranges::stable_sort(samples, {}, &TimelineSample::time);
  return samples;
}

Samples Thinned(const Samples& samples) {
  if (samples.size() <= kMostSamples) return samples;
  Samples kept(kMostSamples);
  uint64_t count = 0;
  uint64_t interval = 1'000'000;
  for (const TimelineSample& sample : samples) recording::AddSample(sample, kept, count, interval);
  kept.resize(count);
  return kept;
}

std::vector<Sample> ToReport(const Samples& samples) {
  std::vector<Sample> out;
  out.reserve(samples.size());
  for (const auto& [time, bytes] : samples) {
    out.push_back(
        {Seconds(time.count()),
         {.private_bytes = bytes[kPrivate], .file = bytes[kFile], .shared = bytes[kShared]}});
  }
  return out;
}

void SetUsage(const recording::MemberRecord& record, Process& process) {
  process.base = {record.base.rss, record.base.uss, record.base.pss};
  process.most = {std::max(record.most.rss, process.peak.HostTotal()), record.most.uss,
                  record.most.pss};
  process.last = {record.last.rss, record.last.uss, record.last.pss};
}

void DescribeImage(const Trees& trees, const Clocks& clocks, const Recording& image,
                   Process& process) {
  const Tree& tree = trees.TreeOf(image);
  const Member* member = trees.MemberOf(image);
  if (member == nullptr || member->images.back() != &image) {
    const Samples own = OwnSamples(image);
    process.base.rss = TotalOf(own.front());
    process.most.rss = process.peak.HostTotal();
    process.last.rss = TotalOf(own.back());
    process.timeline = ToReport(clocks.Aligned(tree, own));
    return;
  }
  SetUsage(member->record, process);
  Samples samples = member->samples;
  if (tree.members.size() == 1) {
    // Alone, it is the tree, and knows its own highs best.
    samples = SamplesOf(trees, tree);
    const uint64_t missed =
        SaturatingSub(TotalOf(std::ranges::max(samples, {}, TotalOf)), process.most.pss);
    process.most.pss += missed;
    process.most.uss += missed;
    process.most.rss = std::max(process.most.rss, process.most.pss);
  }
  process.timeline = ToReport(clocks.Aligned(tree, samples));
}

// A forked process leaves no recording until it makes a large block.
void AddUnrecorded(const Clocks& clocks, const Tree& tree, std::vector<Process>& processes) {
  for (const Member& member : tree.members) {
    const recording::MemberRecord& record = member.record;
    if (!member.images.empty() || record.last_seen < record.first_seen + policy::kLasting) continue;
    Process process{.pid = record.pid,
                    .parent = record.parent,
                    .host = tree.host,
                    .command = {member.name},
                    .ending = Ending::kUnknown,
                    .timeline = ToReport(clocks.Aligned(tree, member.samples))};
    SetUsage(record, process);
    processes.push_back(std::move(process));
  }
}

// The bytes at the peak that followed blocks explain, each process taken at its own highest.
uint64_t AttributedAt(const Run& run, const Trees& trees, const Clocks& clocks, MachineTime time) {
  uint64_t private_bytes = 0;
  std::map<const Tree*, uint64_t> mapped;
  for (const Recording* image : run.images()) {
    const Tree& tree = trees.TreeOf(*image);
    if (run.images().size() > 1 && (time < clocks.Aligned(tree, image->header.started) ||
                                    time > clocks.Aligned(tree, trees.EndOf(*image)))) {
      continue;
    }
    const BytesByMemory& known = image->header.peak.attributed;
    const Recording* parent = run.ParentOf(*image);
    private_bytes += SaturatingSub(
        known[kPrivate], parent != nullptr ? parent->header.peak.attributed[kPrivate] : 0);
    mapped[&tree] = std::max(mapped[&tree], known[kFile] + known[kShared]);
  }
  for (const auto& [tree, bytes] : mapped) private_bytes += bytes;
  return private_bytes;
}

void AddCoverage(const Trees& trees, std::vector<Coverage>& coverage) {
  bool measured = false;
  for (const Tree& tree : trees.all()) {
    const auto is_other = [&](const Recording* image) {
      return image->header.pid != tree.images.front()->header.pid;
    };
    if (tree.members.size() <= 1 && std::ranges::none_of(tree.images, is_other)) continue;
    if (tree.file != nullptr && (tree.record.sweeps > 0 || tree.samples.empty())) {
      measured = true;
      continue;
    }
    if (recording::IsWindowsPath(tree.images.front()->directory)) {
      coverage.push_back({"process tree", false,
                          "Windows has no PSS, so the processes' sum takes their mapped pages to "
                          "be the same ones"});
      return;
    }
    coverage.push_back({"process tree", false,
                        absl::StrCat(tree.file == nullptr ? "without whoholds run, nobody read"
                                                          : "the system would not give",
                                     " the processes' PSS, so their sum is an estimate that "
                                     "leaves out pages copied after a fork")});
    return;
  }
  if (measured) coverage.push_back({"process tree", true, "the summed PSS of all processes"});
}

}  // namespace

void AddTimelines(const Run& run, const Trees& trees, Report& report) {
  if (trees.all().empty()) return;
  const Clocks clocks(trees);
  std::vector<Stretch> stretches;
  for (const Tree& tree : trees.all()) {
    MachineTime end = tree.record.last_poll;
    for (const Recording* image : tree.images) end = std::max(end, trees.EndOf(*image));
    stretches.push_back({clocks.Aligned(tree, SamplesOf(trees, tree)), clocks.Aligned(tree, end)});
  }
  const Samples samples = Thinned(Combine(stretches, false));
  report.timeline = ToReport(samples);
  const auto highest = std::ranges::max_element(samples, {}, TotalOf);
  const Sample& top = report.timeline[highest - samples.begin()];
  report.peak_seconds = top.seconds;
  report.peak = top.bytes;
  report.peak.unattributed =
      SaturatingSub(top.bytes.HostTotal(), AttributedAt(run, trees, clocks, highest->time));

  for (size_t i = 0; i < run.images().size(); ++i)
    DescribeImage(trees, clocks, *run.images()[i], report.processes[i]);
  for (const Tree& tree : trees.all()) AddUnrecorded(clocks, tree, report.processes);
  AddCoverage(trees, report.coverage);
}

}  // namespace whoholds::analysis
