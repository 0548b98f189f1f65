#include "analysis/tables/commit.h"

#include <algorithm>
#include <map>

#include "analysis/run/clocks.h"
#include "analysis/tables/files.h"
#include "analysis/words.h"
#include "recording/format/commit_format.h"

namespace whoholds::analysis {
namespace {

using recording::CommitFileRecord;
using recording::CommitRecord;
using recording::CommitSiteRecord;

constexpr size_t kMostCommitLines = 15;

struct Charged {
  const Recording* image;
  CommitRecord record;

  uint64_t Peak() const {
    return std::max(record.system_is_known != 0 ? record.system_peak : 0, record.at_peak.Total());
  }
};

// A process's charge from `time` on.
struct Step {
  MachineTime time;
  const Charged* process;
  uint64_t bytes;
};

void AddSteps(const Trees& trees, const Clocks& clocks, const Charged& process,
              std::vector<Step>& steps) {
  const CommitRecord& record = process.record;
  const Tree& tree = trees.TreeOf(*process.image);
  Samples samples(record.samples.begin(),
                  record.samples.begin() + std::min<size_t>(record.count, record.samples.size()));
  if (samples.empty()) samples.push_back({process.image->header.started, {}});
  // The samples may have missed the highest moment.
  std::ranges::max_element(samples, {}, [](const auto& each) {
    return each.kernel[0];
  })->kernel[0] = process.Peak();
  samples.push_back({std::max(samples.back().time, trees.EndOf(*process.image)), {}});
  for (const auto& [time, bytes] : clocks.Aligned(tree, samples))
    steps.push_back({time, &process, bytes[0]});
}

// Each process's charge when their sum was highest.
std::map<const Charged*, uint64_t> FindPeak(std::vector<Step> steps, Commit& commit) {
  std::ranges::stable_sort(steps, {}, &Step::time);
  std::map<const Charged*, uint64_t> now;
  std::map<const Charged*, uint64_t> at_peak;
  uint64_t sum = 0;
  for (const Step& step : steps) {
    sum += step.bytes - std::exchange(now[step.process], step.bytes);
    if (step.bytes == 0) now.erase(step.process);
    if (sum <= commit.peak) continue;
    commit.peak = sum;
    commit.seconds = Seconds(step.time.count());
    at_peak = now;
  }
  return at_peak;
}

// Each process is taken at its own highest.
std::vector<Holder> ListLines(Run& run, const std::map<const Charged*, uint64_t>& processes) {
  std::map<std::pair<LineKey, bool>, std::pair<uint64_t, StackRef>> lines;
  for (const auto& [process, charge] : processes) {
    for (const auto& [site, tail] : process->image->All<CommitSiteRecord>()) {
      const auto& charges =
          site.peak_serial == process->record.peak_serial ? site.at_peak : site.live;
      const StackRef stack{process->image, site.stack};
      for (const auto& [bytes, is_view] : {std::pair(charges.heap + charges.pages, false),
                                           std::pair(charges.copy_on_write, true)}) {
        if (bytes > 0)
          lines.try_emplace({run.LineOf(stack).Key(), is_view}, 0, stack).first->second.first +=
              bytes;
      }
    }
  }
  std::multimap<uint64_t, std::pair<StackRef, bool>, std::greater<>> largest;
  for (const auto& [key, line] : lines)
    largest.emplace(line.first, std::pair(line.second, key.second));
  std::vector<Holder> rows;
  for (const auto& [bytes, line] : largest) {
    if (rows.size() == kMostCommitLines || bytes < largest.begin()->first / 100) break;
    rows.push_back({.bytes = bytes,
                    .memory = line.second ? Memory::kFile : Memory::kPrivate,
                    .sites = {run.SiteOf(line.first, SiteRole::kAllocated)}});
  }
  return rows;
}

// By the paths that the report uses.
std::map<std::string, uint64_t> ViewsByFile(const Run& run, const Recording& image) {
  std::map<std::string, uint64_t> views;
  for (const auto& [record, tail] : image.All<CommitFileRecord>()) {
    if (const recording::File* file = run.FileOf(image, record.file))
      views[FriendlyPath(file->path)] += record.most_copy_on_write;
  }
  return views;
}

// The line of its original may map other files too, and other lines its file.
uint64_t ViewsBehind(Run& run, const Recording& image,
                     const std::map<std::string, uint64_t>& by_file, const Finding& finding) {
  uint64_t of_files = 0;
  for (const std::string& path : finding.files)
    of_files += by_file.contains(path) ? by_file.at(path) : 0;
  uint64_t of_lines = 0;
  for (const auto& [record, tail] : image.All<CommitSiteRecord>()) {
    if (record.most.copy_on_write == 0) continue;
    const Line& line = run.LineOf({&image, record.stack});
    if (std::ranges::any_of(finding.sites, [&](const Site& site) {
          return site.role == SiteRole::kOriginal && site.file == line.file &&
                 site.line == line.line;
        })) {
      of_lines += record.most.copy_on_write;
    }
  }
  return std::min(of_files, of_lines);
}

void AddViews(Run& run, const Recording& image, Report& report) {
  const std::map<std::string, uint64_t> by_file = ViewsByFile(run, image);
  if (by_file.empty()) return;
  for (FileUse& file : report.files) {
    if (by_file.contains(file.path))
      file.view_commit = std::max(file.view_commit, by_file.at(file.path));
  }
  for (Finding& finding : report.findings) {
    if (finding.kind == Kind::kSecondCopy && std::ranges::count(finding.pids, image.header.pid) > 0)
      finding.view_commit += ViewsBehind(run, image, by_file, finding);
  }
}

}  // namespace

void AddCommitCharge(Run& run, const Trees& trees, Report& report) {
  std::vector<Charged> processes;
  for (size_t i = 0; i < run.images().size(); ++i) {
    const Recording& image = *run.images()[i];
    const auto records = image.All<CommitRecord>();
    if (records.empty()) continue;
    report.processes[i].commit =
        processes.emplace_back(Charged{&image, records.back().record}).Peak();
    AddViews(run, image, report);
  }
  if (processes.empty()) return;

  const Clocks clocks(trees);
  std::vector<Step> steps;
  for (const Charged& process : processes) AddSteps(trees, clocks, process, steps);
  Commit& commit = report.commit.emplace();
  commit.from_system = std::ranges::all_of(
      processes, [](const Charged& each) { return each.record.system_is_known != 0; });
  const std::map<const Charged*, uint64_t> at_peak = FindPeak(std::move(steps), commit);
  for (const auto& [process, bytes] : at_peak)
    commit.copy_on_write += std::min(bytes, process->record.at_peak.copy_on_write);
  commit.lines = ListLines(run, at_peak);
}

}  // namespace whoholds::analysis
