#include "cli/top/linux/feed.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "analysis/account/account.h"
#include "analysis/gpu/devices.h"
#include "analysis/suppressions.h"
#include "cli/attach/linux/wishes.h"
#include "cli/output/conclusion.h"
#include "cli/processes.h"
#include "cli/system.h"
#include "recording/effort/governor.h"
#include "recording/format/tree_format.h"
#include "report/account_words.h"
#include "report/wording.h"

namespace whoholds::cli {
namespace {

using report::LiveView;

constexpr absl::Duration kRateOver = absl::Seconds(30);
constexpr absl::Duration kBetweenPrompts = absl::Seconds(1);
// A smaller share of the largest row is left out.
constexpr uint64_t kSmallestRow = 1000;

void AddRows(const std::string& pool, std::vector<analysis::AccountRow> account, LiveView& view) {
  std::ranges::stable_sort(account, std::greater(), &analysis::AccountRow::bytes);
  for (const report::JoinedRow& row : report::JoinAccount(account)) {
    view.rows.push_back(
        {pool, row.title, row.whereabouts, row.bytes, std::nullopt, *row.largest, pool + row.key});
  }
}

uint64_t ResidentBytes(const Target& process) {
  return std::strtoull(process.Status("VmRSS").c_str(), nullptr, 10) * kKiB;
}

// Of another user's process, all that can be told is that it runs.
bool IsWriting(const Target& process, const std::filesystem::path& recording) {
  if (!process.Mappings().ok()) return process.IsRunning();
  std::error_code ignored;
  return std::filesystem::equivalent(process.Recording().value_or(""), recording, ignored);
}

// How far the launcher's saved readings of the whole tree go.
double SecondsMeasured(const analysis::Run& run) {
  for (const recording::Recording& file : run.all()) {
    for (const auto& [tree, tail] : file.All<recording::TreeRecord>())
      return static_cast<double>(tree.last_poll.Since(tree.started)) / 1e9;
  }
  return 0;
}

size_t CountUnseenChildren(const LiveView& view) {
  size_t count = 0;
  for (const LiveView::Member& process : view.processes) {
    for (const pid_t child : Target(static_cast<pid_t>(process.pid)).Children())
      count += std::ranges::count(view.processes, child, &LiveView::Member::pid) == 0 ? 1 : 0;
  }
  return count;
}

LiveView::Pool PoolOfHost(const analysis::Report& report) {
  LiveView::Pool pool{.name = "RAM", .peak = report.peak.HostTotal(), .course = {}};
  for (const analysis::Sample& sample : report.timeline)
    pool.course.emplace_back(sample.seconds, pool.now = sample.bytes.HostTotal());
  return pool;
}

}  // namespace

absl::StatusOr<LiveView> Feed::Look() {
  Evidence evidence;
  if (absl::Status status = Gather(folder_, evidence); !status.ok()) return status;
  analysis::Run recorded(evidence.recordings);
  if (recorded.images().empty()) {
    if (!evidence.gaps.empty()) return absl::DataLossError(evidence.gaps[0].why);
    return absl::NotFoundError(folder_.string() + " holds no recording (*.whoholds)");
  }
  RunRecord run;
  run.min_finding = recorded.images()[0]->options.min_finding;
  run = ReadRunRecord(folder_).value_or(run);
  ApplyChoices(recorded, evidence, run);
  analysis::Report report = BuildReport(recorded, evidence, run);
  if (const auto rules = analysis::ParseSuppressions(run.suppressions); rules.ok())
    analysis::Suppress(*rules, report.findings);

  LiveView view;
  view.command = report::DescribeCommand(report.command);
  view.seconds = report.timeline.empty() ? 0 : report.timeline.back().seconds;
  view.findings = std::move(report.findings);
  view.pools = {PoolOfHost(report)};
  running_.clear();
  std::map<std::string, std::vector<analysis::AccountRow>> accounts;  // By GPU, and "" for the RAM.
  for (size_t i = 0; i < recorded.images().size(); ++i) {
    const recording::Recording& image = *recorded.images()[i];
    if (image.header.ending != recording::Ending::kUnknown || image.host != HostName()) continue;
    const Target process(static_cast<pid_t>(image.header.pid));
    if (!IsWriting(process, image.path)) continue;
    running_.push_back({process, image.path});
    view.processes.push_back({report.processes[i].label, process.pid(), ResidentBytes(process)});
    const auto add = [&](const std::string& pool, std::vector<analysis::AccountRow> rows) {
      for (analysis::AccountRow& row : rows) {
        // A fork's parent has rows for what they share.
        if (!image.forked_from.empty() &&
            (row.memory == analysis::Memory::kFile || row.what == analysis::Sort::kUnknown) &&
            row.what >= analysis::Sort::kRuntime)
          continue;
        row.holders_seconds.reset();
        row.process = report.processes[i].label;
        accounts[pool].push_back(std::move(row));
      }
    };
    add("", analysis::PresentAccount(recorded, image));
    for (analysis::Device& device : analysis::PresentDevices(recorded, image))
      add(device.name, std::move(device.account));
  }
  view.is_running = !running_.empty();
  if (view.is_running) {
    view.seconds =
        static_cast<double>(MonotonicNow().Since(recorded.images()[0]->header.started)) / 1e9;
    LiveView::Pool& host = view.pools[0];
    if (course_.empty()) {
      course_ = host.course;
      if (running_.size() > 1)
        std::erase_if(course_,
                      [&](const auto& each) { return each.first > SecondsMeasured(recorded); });
    }
    course_.emplace_back(view.seconds, host.now = MeasureRam(view));
    host.course = course_;
    if (const size_t unseen = CountUnseenChildren(view); run.attached && unseen > 0)
      view.notice = absl::StrCat("Not shown: ", unseen,
                                 " of its children. For all, start it under whoholds run.");
    host.peak = std::max(host.peak, host.now);
  } else {
    accounts[""] = report.account;
  }
  for (const analysis::Device& device : report.devices) {
    LiveView::Pool& pool = view.pools.emplace_back(
        LiveView::Pool{device.name, device.last, device.peak, device.course});
    if (view.is_running && !pool.course.empty()) pool.course.back().second = device.last;
    if (!view.is_running) accounts[device.name] = device.account;
  }
  for (auto& [pool, account] : accounts) AddRows(pool, std::move(account), view);
  std::ranges::stable_sort(view.rows, std::greater(), &LiveView::Row::bytes);
  std::ranges::stable_sort(view.processes, std::greater(), &LiveView::Member::resident);
  if (view.is_running) AddRates(view.rows);
  const uint64_t least = view.rows.empty() ? 0 : view.rows[0].bytes / kSmallestRow;
  std::erase_if(view.rows, [&](const LiveView::Row& row) { return row.bytes < least; });
  return view;
}

// Asking for PSS holds a process up, so that is done seldom, and RSS does in between.
uint64_t Feed::MeasureRam(const LiveView& view) {
  uint64_t resident = 0;
  std::vector<int64_t> pids;
  for (const LiveView::Member& process : view.processes) {
    resident += process.resident;
    pids.push_back(process.pid);
  }
  if (pids.size() == 1) return resident;
  if (std::exchange(overlap_of_, pids) != pids || absl::Now() >= overlap_until_) {
    const uint64_t began = ThreadTime();
    overlap_ = 0;
    for (const LiveView::Member& process : view.processes) {
      if (const auto shares = ReadShares(static_cast<Pid>(process.pid)))
        overlap_ += SaturatingSub(process.resident, recording::Sum(shares->pss));
    }
    overlap_until_ =
        absl::Now() + absl::Nanoseconds(WaitAfter(recording::Chore::kSaving, ThreadTime() - began));
  }
  return SaturatingSub(resident, overlap_);
}

// Since the earliest look that had the row. Bytes that are given a holder late make a new row, and
// are no growth of it.
void Feed::AddRates(std::vector<LiveView::Row>& rows) {
  Sizes now{absl::Now(), {}};
  while (earlier_.size() > 1 && now.time - earlier_[1].time >= kRateOver) earlier_.pop_front();
  for (LiveView::Row& row : rows) {
    now.by_row[row.key] = row.bytes;
    const auto first = std::ranges::find_if(
        earlier_, [&](const Sizes& then) { return then.by_row.contains(row.key); });
    if (first == earlier_.end()) continue;
    const auto change = static_cast<double>(analysis::Change(first->by_row[row.key], row.bytes));
    row.per_minute = static_cast<int64_t>(change / absl::ToDoubleMinutes(now.time - first->time));
  }
  earlier_.push_back(std::move(now));
}

void Feed::Prompt() {
  for (const Running& each : running_) {
    absl::Time& until = prompted_until_[each.recording];
    if (absl::Now() < until) continue;
    const uint64_t took = WishForTally(each.recording);
    until = absl::Now() + std::max(kBetweenPrompts,
                                   absl::Nanoseconds(WaitAfter(recording::Chore::kSaving, took)));
  }
}

std::string Feed::TakeSnapshots() {
  if (running_.empty()) return "No process is running.";
  std::string notice;
  for (const Running& each : running_) {
    const absl::StatusOr<std::string> caveat = AskForSnapshot(each.process);
    if (notice.empty()) notice = caveat.value_or(std::string(caveat.status().message()));
  }
  return notice.empty() ? "A snapshot was taken." : notice;
}

}  // namespace whoholds::cli
