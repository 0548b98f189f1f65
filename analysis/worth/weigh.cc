#include "analysis/worth/weigh.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "analysis/gpu/out_of_memory.h"
#include "analysis/policy.h"
#include "analysis/run/device_names.h"
#include "analysis/run/device_sites.h"
#include "analysis/worth/levels.h"

namespace whoholds::analysis {
namespace {

enum class Worth : uint8_t { kMinor, kNotable, kClear };

struct Weighed {
  Finding finding;
  Levels::Relief relief;
  Worth worth = Worth::kMinor;
};

template <typename Operation = std::plus<>>
Levels::Relief Combined(Levels::Relief relief, const Levels::Relief& other) {
  std::ranges::transform(relief, other, relief.begin(), Operation());
  return relief;
}

Worth WorthOf(const Finding& finding, uint64_t saves, uint64_t own_peak, uint64_t min_finding) {
  const Burden& burden = finding.burden;
  const bool is_held = burden.share_of_run >= policy::kMuchOfRun ||
                       (burden.lasts_to_end && burden.share_of_run >= policy::kLeastBeforeEnd);
  if (burden.counts_regardless ||
      (is_held && finding.bytes >= policy::kNotableWhenHeld.Of(own_peak)))
    return Worth::kClear;
  const uint64_t peak = own_peak + (policy::kSmallestPeak * min_finding);
  if (saves > policy::kClearSaving.Of(peak))
    return burden.is_librarys ? Worth::kNotable : Worth::kClear;
  return finding.is_proven && saves > policy::kNotableSaving.Of(peak) ? Worth::kNotable
                                                                      : Worth::kMinor;
}

// Two faults may each make a peak of the same height, so that neither fix alone lowers it. So a
// finding is worth what it saves as the first to be mended, or as the last.
void Judge(const Levels& levels, uint64_t min_finding, std::vector<Weighed>& all) {
  Levels::Relief together = levels.None();
  for (const Weighed& each : all) together = Combined(std::move(together), each.relief);
  const uint64_t most = levels.TopWithout(together).fall;
  for (Weighed& each : all) {
    const uint64_t as_last =
        most - levels.TopWithout(Combined<std::minus<>>(together, each.relief)).fall;
    const uint64_t saves = std::max(levels.TopWithout(each.relief).fall, as_last);
    each.worth = WorthOf(each.finding, saves, levels.own_peak(), min_finding);
  }
}

bool Shares(const Burden::Stacks& a, const Burden::Stacks& b) {
  return std::ranges::any_of(a, [&](const auto& stack) { return b.contains(stack); });
}

// A copy goes when either of its sides does, so a finding about that side has the fix. An unused
// variable is the exception: that it holds a copy says more.
bool Covers(const Weighed& first, const Weighed& second) {
  // A confirmed finding gives way only to another, or to the growth that it is a part of.
  const auto is_firm = [](const Weighed& each) {
    return each.finding.is_proven || each.finding.facts.bytes_per_second > 0;
  };
  const auto rank = [&](const Weighed& each) {
    const Kind kind = each.finding.kind;
    return std::tuple(each.worth, is_firm(each),
                      kind == Kind::kUnused       ? 0
                      : kind == Kind::kSecondCopy ? 1
                                                  : 2);
  };
  const bool is_first_copy = first.finding.kind == Kind::kSecondCopy;
  if (is_first_copy == (second.finding.kind == Kind::kSecondCopy) || rank(first) < rank(second) ||
      first.finding.bytes < policy::kSameBytes.Of(second.finding.bytes))
    return false;
  const Burden& copy = (is_first_copy ? first : second).finding.burden;
  const Burden& other = (is_first_copy ? second : first).finding.burden;
  const bool may_go = !second.finding.is_proven || is_firm(first);
  return may_go && (Shares(copy.stacks, other.stacks) || Shares(copy.originals, other.stacks));
}

void DropCovered(std::vector<Weighed>& all) {
  for (size_t i = all.size(); i-- > 0;) {
    if (std::ranges::any_of(all, [&](const Weighed& other) { return Covers(other, all[i]); }))
      all.erase(all.begin() + static_cast<ptrdiff_t>(i));
  }
}

// Savings do not add up, so each is counted after the better ones have been made.
void TakeBestFirst(Run& run, const Levels& levels, std::vector<Weighed> left,
                   std::vector<Finding>& out) {
  Levels::Relief made = levels.None();
  uint64_t saved = 0;
  while (!left.empty()) {
    const auto best = std::ranges::max_element(left, {}, [&](const Weighed& each) {
      return std::pair(levels.TopWithout(Combined(made, each.relief)).fall, each.finding.bytes);
    });
    made = Combined(std::move(made), best->relief);
    const Levels::Top top = levels.TopWithout(made);
    Saving& saving = out.emplace_back(std::move(best->finding)).saving;
    saving.peak_before = SaturatingSub(levels.peak(), saved);
    saved += saving.bytes = std::min(top.fall - saved, out.back().bytes);
    if (top.line && run.LineOf(*top.line).user)
      saving.next_peak = run.SiteOf(*top.line, SiteRole::kPeak, false);
    left.erase(best);
  }
}

// The holders at a refusal are known from the snapshot just after it.
void WeighAgainstRefusal(Run& run, Finding& finding) {
  const Recording* image = LastRefused(run);
  if (image == nullptr || finding.memory != Memory::kDevice) return;
  const recording::FailureRecord failure = RefusalOf(*image).value_or(recording::FailureRecord{});
  if (!finding.device.empty() && finding.device != DeviceName(run, *image, failure.device)) return;
  const ProgramTime seen = DeviceMoment::AtRefusal(*image, failure).seen.value_or(failure.time);
  uint64_t held = 0;
  for (const HeldSpan& span : finding.burden.spans) {
    if (span.image == image && span.time.begin <= image->OnMachineClock(seen) &&
        span.time.end >= image->OnMachineClock(failure.time))
      held += span.bytes;
  }
  // An unused variable's spans have only as much as dropping it could save.
  if (finding.kind == Kind::kUnused && held > 0) held = finding.bytes;
  finding.at_refusal = std::min(held, finding.bytes);
  finding.burden.counts_regardless |=
      finding.at_refusal > policy::kNotableAtRefusal.Of(failure.requested);
}

void WeighAgainst(Run& run, const Levels& levels, std::vector<Finding> findings,
                  uint64_t min_finding, Report& report) {
  // Older recordings do not say how much of the peak was the program's own.
  const bool counts_minor =
      run.counts_minor_findings() || std::ranges::all_of(run.images(), [](const Recording* image) {
        return image->All<recording::HighsRecord>().empty();
      });
  std::vector<Weighed> all;
  for (Finding& finding : findings) {
    finding.is_proven = finding.level == Level::kConfirmed;
    // An unused variable is no fault in itself.
    finding.burden.counts_regardless |= counts_minor && finding.kind != Kind::kUnused;
    // That is the question of a scope, such as a test's.
    if (finding.burden.is_passing && run.HasAsker() && run.counts_minor_findings())
      finding.burden.counts_regardless = false;
    Levels::Relief relief = levels.ReliefOf(finding.burden.spans);
    all.push_back({std::move(finding), std::move(relief)});
  }
  Judge(levels, min_finding, all);
  DropCovered(all);
  std::vector<Weighed> kept;
  for (Weighed& each : all) {
    if (each.worth != Worth::kClear) each.finding.level = Level::kSuspected;
    if (each.worth != Worth::kMinor) {
      kept.push_back(std::move(each));
      continue;
    }
    each.finding.saving = {
        std::min(levels.TopWithout(each.relief).fall, each.finding.bytes), levels.peak(), {}};
    report.minor_findings.push_back(std::move(each.finding));
  }
  TakeBestFirst(run, levels, std::move(kept), report.findings);
}

}  // namespace

void Weigh(Run& run, std::vector<Finding> findings, uint64_t min_finding, Report& report) {
  std::vector<Finding> on_host;
  std::map<std::string, std::vector<Finding>> by_device;
  for (Finding& finding : findings) {
    WeighAgainstRefusal(run, finding);
    (finding.memory == Memory::kDevice ? by_device[finding.device] : on_host)
        .push_back(std::move(finding));
  }
  if (!on_host.empty()) {
    const Trees trees(run);
    WeighAgainst(run, Levels::OfHost(run, trees), std::move(on_host), min_finding, report);
  }
  const auto first_on_device = std::ssize(report.findings);
  for (auto& [name, on_device] : by_device)
    WeighAgainst(run, Levels::OfDevice(run, name), std::move(on_device), min_finding, report);
  // A GPU's memory is the scarcer.
  std::rotate(report.findings.begin(), report.findings.begin() + first_on_device,
              report.findings.end());
}

}  // namespace whoholds::analysis
