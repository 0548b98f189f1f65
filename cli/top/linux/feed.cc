#include "cli/top/linux/feed.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "analysis/account/account.h"
#include "analysis/gpu/devices.h"
#include "analysis/run/trees.h"
#include "analysis/suppressions.h"
#include "cli/attach/linux/wishes.h"
#include "cli/output/conclusion.h"
#include "cli/output/output_folder.h"
#include "cli/processes.h"
#include "cli/system.h"
#include "recording/effort/governor.h"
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

// Of another user's process, all that can be told is that it runs.
bool IsWriting(const Target& process, const std::filesystem::path& recording) {
  if (!process.Mappings().ok()) return process.IsRunning();
  std::error_code ignored;
  return std::filesystem::equivalent(process.Recording().value_or(""), recording, ignored);
}

// How far the launcher's saved readings of the whole tree go.
double SecondsMeasured(const analysis::Run& run) {
  const analysis::Trees trees(run);
  if (trees.launched().empty()) return 0;
  const recording::TreeRecord& tree = trees.launched()[0]->record;
  return static_cast<double>(tree.last_poll.Since(tree.started)) / 1e9;
}

size_t CountRecordings(const std::filesystem::path& folder) {
  const auto paths = ListRecordings(folder);
  return paths.ok() ? paths->size() : 0;
}

LiveView::Pool PoolOfHost(const analysis::Report& report) {
  LiveView::Pool pool{.name = "RAM", .peak = report.peak.HostTotal(), .course = {}};
  for (const analysis::Sample& sample : report.timeline)
    pool.course.emplace_back(sample.seconds, pool.now = sample.bytes.HostTotal());
  return pool;
}

}  // namespace

absl::StatusOr<LiveView> Feed::Look() {
  const uint64_t began = ThreadTime();
  looked_at_ = absl::Now();
  const size_t files = CountRecordings(folder_);
  Evidence evidence;
  if (absl::Status status = Gather(folder_, evidence); !status.ok()) return status;
  analysis::Run recorded(evidence.recordings, symbolizer_);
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

  Analyse(recorded, std::move(report));
  if (const size_t unseen = run.attached ? CountUnseenChildren() : 0; unseen > 0) {
    view_.notice = absl::StrCat("Not shown: ", unseen,
                                " of its children. For all, start it under whoholds run.");
  }
  files_ = files;
  cost_before_ = std::exchange(cost_, ThreadTime() - began);
  return Glance();
}

void Feed::Analyse(analysis::Run& recorded, analysis::Report report) {
  Accounts accounts = FindRunning(recorded, report);
  started_ = recorded.images()[0]->header.started;
  LiveView& view = view_ = {};
  view.command = report::DescribeCommand(report.command);
  view.seconds = report.timeline.empty() ? 0 : report.timeline.back().seconds;
  view.is_running = !running_.empty();
  view.findings = std::move(report.findings);
  view.pools = {PoolOfHost(report)};
  if (!ram_) {
    LiveView::Pool earlier = view.pools[0];
    const double measured = running_.size() > 1 ? SecondsMeasured(recorded) : view.seconds;
    std::erase_if(earlier.course, [&](const auto& point) { return point.first > measured; });
    ram_.emplace(std::move(earlier));
  }
  if (!view.is_running) accounts[""] = report.account;
  for (const analysis::Device& device : report.devices) {
    LiveView::Pool& pool = view.pools.emplace_back(
        LiveView::Pool{device.name, device.last, device.peak, device.course});
    if (view.is_running && !pool.course.empty()) pool.course.back().second = device.last;
    if (!view.is_running) accounts[device.name] = device.account;
  }
  for (auto& [pool, account] : accounts) AddRows(pool, std::move(account), view);
  std::ranges::stable_sort(view.rows, std::greater(), &LiveView::Row::bytes);
  if (view.is_running) AddRates(view.rows);
  const uint64_t least = view.rows.empty() ? 0 : view.rows[0].bytes / kSmallestRow;
  std::erase_if(view.rows, [&](const LiveView::Row& row) { return row.bytes < least; });
}

// Returns their present accounts.
Feed::Accounts Feed::FindRunning(analysis::Run& recorded, const analysis::Report& report) {
  Accounts accounts;
  running_.clear();
  for (size_t i = 0; i < recorded.images().size(); ++i) {
    const recording::Recording& image = *recorded.images()[i];
    if (image.header.ending != recording::Ending::kUnknown || image.host != HostName()) continue;
    const Target process(static_cast<pid_t>(image.header.pid));
    if (!IsWriting(process, image.path)) continue;
    running_.push_back({process, image.path, report.processes[i].label});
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
  return accounts;
}

LiveView Feed::Glance() {
  LiveView view = view_;
  for (const Running& each : running_) {
    if (const auto now = ReadResidency(each.process.pid()))
      view.processes.push_back({each.label, each.process.pid(), recording::Sum(now->rss)});
  }
  if (view.processes.empty() || !ram_) return view;
  view.seconds = static_cast<double>(MonotonicNow().Since(started_)) / 1e9;
  view.pools[0] = ram_->Add(view.seconds, view.pools[0].peak, view.processes);
  std::ranges::stable_sort(view.processes, std::greater(), &LiveView::Member::resident);
  return view;
}

bool Feed::IsLookDueWithin(absl::Duration time) const {
  const bool has_changed =
      CountRecordings(folder_) != files_ ||
      std::ranges::any_of(running_, [](const Running& each) { return !each.process.IsRunning(); });
  const auto chore = has_changed ? recording::Chore::kLiveChange : recording::Chore::kLiveView;
  // The first look at a library also reads its symbols.
  const uint64_t wait = WaitAfter(chore, std::min(cost_, cost_before_));
  return absl::Now() + time >= looked_at_ + absl::Nanoseconds(wait);
}

size_t Feed::CountUnseenChildren() const {
  const auto pid_of = [](const Running& each) { return each.process.pid(); };
  size_t count = 0;
  for (const Running& each : running_) {
    for (const pid_t child : each.process.Children())
      count += std::ranges::count(running_, child, pid_of) == 0 ? 1 : 0;
  }
  return count;
}

// Since the earliest look that had the row. Bytes that are given a holder late make a new row, and
// are no growth of it.
void Feed::AddRates(std::vector<LiveView::Row>& rows) {
  Sizes now{absl::Now(), {}};
  // Only the later half of what has been seen counts, so that the program's start soon drops out.
  first_look_ = std::min(first_look_, now.time);
  const absl::Duration span = std::min(kRateOver, (now.time - first_look_) / 2);
  while (earlier_.size() > 1 && now.time - earlier_[1].time >= span) earlier_.pop_front();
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
