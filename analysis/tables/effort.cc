#include "analysis/tables/effort.h"

#include <algorithm>
#include <map>

#include "analysis/words.h"

namespace whoholds::analysis {

std::vector<recording::EffortRecord> SumEffort(const Run& run) {
  std::map<recording::Job, recording::EffortRecord> by_job;
  for (const Recording& recording : run.all()) {
    for (const auto& [record, tail] : recording.All<recording::EffortRecord>()) {
      recording::EffortRecord& sum = by_job[record.job];
      sum.job = record.job;
      sum.runs += record.runs;
      sum.work += record.work;
      sum.cost += record.cost;
      sum.elapsed += record.elapsed;
      sum.refusals += record.refusals;
      sum.cuts += record.cuts;
      sum.most_bytes_refused = std::max(sum.most_bytes_refused, record.most_bytes_refused);
    }
  }
  std::vector<recording::EffortRecord> sums;
  sums.reserve(by_job.size());
  for (const auto& [job, sum] : by_job) sums.push_back(sum);
  return sums;
}

std::string JobName(recording::Job job) {
  const recording::JobSpec* spec = recording::FindJob(job);
  return spec != nullptr ? std::string(spec->name)
                         : absl::StrCat("job ", static_cast<uint32_t>(job), " of a later release");
}

std::vector<Coverage> ListRefusals(const Run& run) {
  std::vector<Coverage> rows;
  for (const recording::EffortRecord& sum : SumEffort(run)) {
    if (sum.refusals == 0) continue;
    const uint64_t skips = SaturatingSub(sum.refusals, sum.cuts);
    std::string why = skips > 0 ? "skipped " + Counted(skips, "time") : "";
    if (sum.cuts > 0)
      absl::StrAppend(&why, skips > 0 ? " and " : "", "cut short ", Counted(sum.cuts, "time"));
    if (sum.most_bytes_refused >= kMiB)
      absl::StrAppend(&why, ", for up to ", sum.most_bytes_refused / kMiB, " MiB");
    if (const recording::JobSpec* spec = recording::FindJob(sum.job))
      absl::StrAppend(&why, ", so ", std::string(spec->loss));
    rows.push_back({JobName(sum.job), false, why + "; a higher --snapshot-budget allows more"});
  }
  return rows;
}

bool IsRefusal(const Coverage& row, recording::Refusal kind) {
  return std::ranges::any_of(recording::kJobs, [&](const recording::JobSpec& spec) {
    return spec.name == row.what && spec.refusal == kind;
  });
}

}  // namespace whoholds::analysis
