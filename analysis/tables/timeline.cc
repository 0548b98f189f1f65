#include "analysis/tables/timeline.h"

#include <algorithm>

#include "analysis/account/shares.h"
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

uint64_t Noise(uint64_t bytes) {
  return std::max(policy::kCounterNoise, policy::kCounterNoiseOfPeak.Of(bytes));
}

// Puts the peak among the samples, and leaves out of the others whatever would rise above it. That
// is libraries' pages that came in later, and pages that the kernel counts twice.
void SetPeak(const TimelineSample& peak, Samples& samples) {
  std::erase_if(samples, [&](const TimelineSample& sample) { return sample.time == peak.time; });
  for (TimelineSample& sample : samples) {
    // Only the peak itself may be the first of the highest.
    uint64_t over =
        SaturatingSub(TotalOf(sample) + (sample.time < peak.time ? 1 : 0), TotalOf(peak));
    for (const size_t kind : {kFile, kPrivate, kShared}) {
      const uint64_t part = std::min(over, sample.kernel[kind]);
      sample.kernel[kind] -= part;
      over -= part;
    }
  }
  samples.insert(std::ranges::upper_bound(samples, peak.time, {}, &TimelineSample::time), peak);
}

// The process's own samples, with its peak as the highest.
Samples OwnSamples(const Recording& image) {
  Samples samples = image.timeline;
  for (TimelineSample& sample : samples)
    sample.kernel = {sample.kernel[kPrivate], sample.kernel[kFile], sample.kernel[kShared]};
  std::ranges::stable_sort(samples, {}, &TimelineSample::time);
  const Peak peak = PeakOf(image.header.peak);
  const MachineTime time = HasTallies(image) ? TimeOfPeak(image)
                           : samples.empty() ? image.header.started
                                             : std::ranges::max(samples, {}, TotalOf).time;
  SetPeak({time, {peak.private_bytes, peak.file, peak.shared}}, samples);
  return samples;
}

// What the choice of a tree's peak goes by: all but the pages of libraries' files.
int64_t ScoreOf(const TimelineSample& sample, uint64_t mapped_data) {
  const uint64_t code = SaturatingSub(sample.kernel[kFile], mapped_data);
  return static_cast<int64_t>(TotalOf(sample) - code - policy::kDataOfCode.Of(code));
}

// Scores the launcher's samples, which do not say what is code.
class PeakChooser {
 public:
  PeakChooser(const Trees& trees, const Tree& tree) {
    for (const Recording* image : tree.images) {
      uint64_t data = image->header.peak.attributed[kFile];
      MachineTime since = image->header.started;
      for (const recording::SortSample& sample : SortsOverTime(*image)) {
        const uint64_t next = sample.bytes[static_cast<size_t>(Sort::kFile)];
        if (since == image->header.started) data = 0;
        AddStretch({since, sample.time}, std::min(data, next));
        std::tie(since, data) = std::pair(sample.time, next);
      }
      AddStretch({since, trees.EndOf(*image) + 1}, data);
    }
    uint64_t level = 0;
    for (auto& [time, change] : data_) change = level += change;
  }

  int64_t Score(const TimelineSample& sample) const { return ScoreOf(sample, DataAt(sample.time)); }

  std::vector<Reading> WithoutCode(const Samples& samples) const {
    std::vector<Reading> readings;
    for (const TimelineSample& sample : samples) {
      const uint64_t code = SaturatingSub(sample.kernel[kFile], DataAt(sample.time));
      readings.push_back({sample.time, TotalOf(sample) - code});
    }
    return readings;
  }

 private:
  uint64_t DataAt(MachineTime time) const {
    const auto after = data_.upper_bound(time);
    return after == data_.begin() ? 0 : std::prev(after)->second;
  }

  void AddStretch(Lifespan time, uint64_t bytes) {
    data_[time.begin] += bytes;
    data_[std::max(time.begin, time.end)] -= bytes;
  }

  std::map<MachineTime, uint64_t> data_;  // The mapped data files' pages, from each time on.
};

bool IsOneProcess(const Tree& tree) {
  return tree.members.size() <= 1 && std::ranges::all_of(tree.images, [&](const Recording* image) {
           return image->header.pid == tree.images.front()->header.pid;
         });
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

// PSS leaves a share of each library to any stranger that maps it too, but the peak does not.
void AddStrangersShare(const Trees& trees, const Recording& image, Samples& samples) {
  const uint64_t code =
      SaturatingSub(PeakOf(image.header.peak).file, image.header.peak.attributed[kFile]);
  const MachineTime end = trees.EndOf(image);
  auto sample = samples.begin();
  for (auto own = image.timeline.begin(); own != image.timeline.end(); ++own) {
    const MachineTime until = own + 1 != image.timeline.end() ? own[1].time : end;
    for (; sample != samples.end() && sample->time <= until; ++sample) {
      if (sample->time < own->time) continue;
      sample->kernel[kFile] = std::max(sample->kernel[kFile], std::min(own->kernel[kFile], code));
    }
  }
}

Samples SamplesOf(const Trees& trees, const Tree& tree) {
  if (tree.samples.empty()) return Estimate(trees, tree);
  Samples samples = tree.samples;
  for (const Recording* image : tree.images) AddStrangersShare(trees, *image, samples);
  // The program may outlive a launcher that is killed.
  if (tree.record.finished == 0) {
    std::ranges::copy_if(
        Estimate(trees, tree), std::back_inserter(samples),
        [&](const TimelineSample& sample) { return sample.time > tree.record.last_poll; });
  }
  std::ranges::stable_sort(samples, {}, &TimelineSample::time);
  const PeakChooser chooser(trees, tree);
  TimelineSample peak = std::ranges::max(
      samples, {}, [&](const TimelineSample& each) { return chooser.Score(each); });
  // A tree holds no less than any process in it, whose own measurements miss no high. They are
  // preferred, since the account is of that very moment.
  int64_t best = chooser.Score(peak) - static_cast<int64_t>(Noise(TotalOf(peak)));
  for (const Recording* image : tree.images) {
    const TimelineSample top = std::ranges::max(OwnSamples(*image), {}, TotalOf);
    const int64_t score = ScoreOf(top, image->header.peak.attributed[kFile]);
    if (score < best) continue;
    best = score;
    peak = top;
  }
  SetPeak(peak, samples);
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
  uint64_t code = 0;  // That came in after its peak.
  for (const TimelineSample& sample : image.timeline)
    code = std::max(code, SaturatingSub(sample.kernel[kFile], image.header.peak.kernel[kFile]));
  const uint64_t own = process.peak.HostTotal();
  if (process.most.rss <= own + code + Noise(own)) process.most.rss = own;
  if (IsOneProcess(tree)) {
    samples = SamplesOf(trees, tree);
    const Sample top = ToReport({std::ranges::max(samples, {}, TotalOf)})[0];
    if (tree.images.size() == 1) process.peak = top.bytes;
    const uint64_t others = SaturatingSub(member->record.last.rss, member->record.last.pss);
    const uint64_t unshared = SaturatingSub(process.most.pss, process.most.uss);
    process.most.rss = top.bytes.HostTotal();
    process.most.pss = process.most.rss - std::min(others, top.bytes.file);
    process.most.uss = std::max(SaturatingSub(process.most.pss, unshared), top.bytes.private_bytes);
  }
  process.most.pss = std::min(process.most.pss, process.most.rss);
  process.most.uss = std::min(process.most.uss, process.most.pss);
  for (Usage* usage : {&process.base, &process.last}) {
    *usage = {std::min(usage->rss, process.most.rss), std::min(usage->uss, process.most.uss),
              std::min(usage->pss, process.most.pss)};
  }
  process.timeline = ToReport(clocks.Aligned(tree, samples));
}

// A forked process leaves no recording until it has allocated much.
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

void AddCoverage(const Trees& trees, std::vector<Coverage>& coverage) {
  bool measured = false;
  for (const Tree& tree : trees.all()) {
    if (IsOneProcess(tree)) continue;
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

std::vector<Reading> ReadingsOf(const Trees& trees, const Tree& tree) {
  return PeakChooser(trees, tree).WithoutCode(SamplesOf(trees, tree));
}

std::vector<Reading> ReadingsOf(const Trees& trees, const Recording& image) {
  return PeakChooser(trees, trees.TreeOf(image)).WithoutCode(OwnSamples(image));
}

uint64_t PeakOfTree(const Trees& trees, const Tree& tree) {
  uint64_t peak = 0;
  for (const TimelineSample& sample : SamplesOf(trees, tree))
    peak = std::max(peak, TotalOf(sample));
  return peak;
}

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

  for (size_t i = 0; i < run.images().size(); ++i)
    DescribeImage(trees, clocks, *run.images()[i], report.processes[i]);
  for (const Tree& tree : trees.all()) AddUnrecorded(clocks, tree, report.processes);
  AddCoverage(trees, report.coverage);
}

}  // namespace whoholds::analysis
