#include "analysis/tables/coverage.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>

#include "analysis/account/shares.h"
#include "analysis/gaps/unwatched.h"
#include "analysis/policy.h"
#include "analysis/tables/effort.h"
#include "analysis/tables/peak.h"
#include "analysis/words.h"
#include "recording/format/job_format.h"
#include "recording/format/tree_format.h"
#include "recording/installed_paths.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostRowsPerSubject = 8;

class Rows {
 public:
  // One gap in any process outweighs what the others saw.
  void Add(const std::string& what, bool observed, const std::string& why, bool is_moot = false) {
    const auto same = [&](const Coverage& row) { return row.what == what; };
    if (!observed)
      std::erase_if(rows_, [&](const Coverage& row) { return same(row) && row.observed; });
    const auto count = static_cast<size_t>(std::ranges::count_if(rows_, same));
    const bool repeats = std::ranges::any_of(
        rows_, [&](const Coverage& row) { return same(row) && row.why == why; });
    if (!repeats && count < (observed ? 1 : kMostRowsPerSubject))
      rows_.push_back({what, observed, why, is_moot});
  }

  void AddIfSilent(const std::string& what, bool observed, const std::string& why) {
    if (std::ranges::find(rows_, what, &Coverage::what) == rows_.end()) Add(what, observed, why);
  }

  void AddMootIfSilent(const std::string& what, const std::string& why) {
    if (std::ranges::find(rows_, what, &Coverage::what) == rows_.end()) Add(what, false, why, true);
  }

  std::vector<Coverage> Take() { return std::move(rows_); }

 private:
  std::vector<Coverage> rows_;
};

std::string WhyStopped(const recording::Header& header) {
  switch (header.stop_cause) {
    case recording::StopCause::kCannotGrow:
      return "its recording could not grow: " + std::generic_category().message(header.stop_error);
    case recording::StopCause::kOutOfMemory:
      return "the shim ran out of memory";
    case recording::StopCause::kFilter:
      return "it set a seccomp filter that whoholds could not read, or prepared to";
    default:
      return "the shim's lock was not released";
  }
}

void AddProcessRows(const Recording& image, bool is_asker, Rows& rows) {
  const recording::Header& header = image.header;
  for (const auto& [what, note] : image.notes) rows.Add(what, note.observed, note.why);
  if (header.stop_cause != recording::StopCause::kNone) {
    const bool is_filter = header.stop_cause == recording::StopCause::kFilter;
    rows.Add(is_filter ? "seccomp" : "recording", false, DescribeStop(image));
  } else if (header.ending == recording::Ending::kUnknown && !header.teardown.IsSet() &&
             image.damage.empty() && !is_asker) {
    rows.Add(
        "ending", false,
        absl::StrCat("process ", header.pid,
                     " was killed or still runs, so its figures are from the last measurement"));
  }
  // Recordings without EffortRecords have this in place of a refusal.
  if (header.unsearched_bytes >= std::max<uint64_t>(header.min_finding, 1)) {
    rows.Add(
        "content", false,
        absl::StrCat("to keep pauses short, ", header.unsearched_bytes / kMiB, " MiB in process ",
                     header.pid,
                     " were matched only by their ends, and not searched for at other offsets"));
  }
}

// Hashes under different keys never match, so no load is seen to repeat between such processes.
void AddKeyRow(const Run& run, Rows& rows) {
  std::map<std::string, std::map<uint64_t, MachineTime>> ends;  // By host and key.
  for (const Recording* image : run.images()) {
    if (!image->others.contains(recording::FingerprintRecord::kType)) continue;
    const uint64_t key = PrivacyOf(*image).value_or(recording::PrivacyRecord{}).key_check;
    for (const auto& [other, end] : ends[image->host]) {
      if (other == key || end <= image->header.started) continue;
      return rows.Add("repeated loads", false,
                      "the buffers of processes whose watches were started separately could not "
                      "be compared; start them all, or each rank, with whoholds run");
    }
    MachineTime& end = ends[image->host][key];
    end = std::max(end, image->OnMachineClock(image->header.last_event));
  }
}

void AddOptionRows(const Recording& image, Rows& rows) {
  const recording::Options& options = image.options;
  const std::string size = absl::StrCat(options.min_size / kKiB, " KiB");
  rows.AddIfSilent("host memory", true,
                   "heap blocks, mappings, reads and copies of " + size + " or more");
  if (recording::IsWindowsPath(image.directory)) {
    rows.AddIfSilent("small blocks", false,
                     "on Windows, heap blocks below --min-size (" + size +
                         ") and freed memory in the heaps are counted as unknown");
  } else if (!HasTallies(image)) {
    rows.AddIfSilent("small blocks", false,
                     "this recording has no samples of the blocks below --min-size (" + size +
                         "), so they are counted as unknown");
  }
  rows.AddIfSilent(
      "small blocks", true,
      "those below --min-size (" + size + ") were sampled, and their copies not looked for");
  uint64_t code = 0;
  for (const recording::TimelineSample& sample : image.timeline)
    code = std::max(code, SaturatingSub(sample.Total(), recording::Sum(image.header.peak.kernel)));
  if (code > policy::kCounterNoise) {
    rows.Add(
        "later code", true,
        absl::StrCat(
            "pages of libraries, which the kernel can take back, later raised the resident size ",
            code / kMiB, " MiB above the peak; they are left out of it and of the timeline"));
  }
  const bool compared = options.verify != recording::Verify::kOff;
  rows.AddIfSilent(
      "bytes", compared,
      !compared ? "copies were not compared, nor searched for by content (--verify off)"
      : options.verify == recording::Verify::kFull
          ? "copies were compared in full"
          : "copies were sampled, and those that might be findings were compared in full");
}

}  // namespace

std::string DescribeDamage(const Recording& file) {
  return file.path.filename().string() + " could not be read to its end: " + file.damage;
}

std::string DescribeStop(const Recording& image) {
  const recording::Header& header = image.header;
  const uint64_t watched = image.OnMachineClock(header.last_event).Since(header.started);
  return absl::StrCat("process ", header.pid, " was watched only for its first ",
                      watched / platform::kMillisecond, " ms: ", WhyStopped(header));
}

std::vector<Coverage> ListCoverage(const Run& run, std::span<const Unwatched> unwatched) {
  Rows rows;
  for (const Recording& recording : run.all()) {
    if (!recording.damage.empty()) rows.Add("recording", false, DescribeDamage(recording));
  }
  // The largest process of each program stands for the rest.
  std::set<std::string> programs;
  const bool has_launcher = std::ranges::any_of(run.all(), [](const Recording& file) {
    return file.path.extension() == recording::kTreeSuffix;
  });
  for (const Unwatched& process : unwatched) {
    // One that a launcher did not measure ended between two of its polls.
    const bool is_small =
        process.peak ? *process.peak < recording::Options().min_finding : has_launcher;
    if (programs.insert(process.program).second)
      rows.Add("a process", false, DescribeUnwatched(process), is_small);
  }
  for (const Recording* image : run.images()) AddProcessRows(*image, run.IsAsker(*image), rows);
  for (const Coverage& row : ListRefusals(run)) rows.Add(row.what, row.observed, row.why);
  AddKeyRow(run, rows);
  const Recording* largest = LargestImage(run);
  if (largest == nullptr) return rows.Take();

  AddOptionRows(*largest, rows);
  if (const uint64_t missed = MissedBytes(largest->header.peak); missed > 0) {
    rows.Add("peak", false,
             absl::StrCat("the kernel's high-water mark is ", missed / kMiB,
                          " MiB above any moment that was measured; that part is counted as "
                          "private and unknown"));
  }
  rows.AddMootIfSilent("python", unwatched.empty() ? "no Python interpreter made a large block"
                                                   : "no watched interpreter made a large block");
  rows.AddIfSilent("holders", false,
                   recording::IsWindowsPath(largest->directory)
                       ? "on Windows they are found only in CPython 3.10 to 3.15 with the GIL"
                       : "outside CPython 3.10 to 3.15 with the GIL, they need --native-holders");
  rows.AddMootIfSilent("torch", "no torch made a large tensor");
  rows.AddMootIfSilent("cuda", "no CUDA driver was used, or --cuda was off");
  return rows.Take();
}

}  // namespace whoholds::analysis
