// The C API: starting, stopping and reporting.

#include "preload/api.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "hooks/python/safe_points.h"
#include "platform/confinement.h"
#include "platform/exclusive.h"
#include "platform/modules.h"
#include "platform/system_text.h"
#include "preload/environment.h"
#include "preload/late_start.h"
#include "recording/question.h"

namespace whoholds::preload {
namespace {

using tracker::Tracker;

// The process that called whoholds_start, of which this one may be a fork. Zero after the stop.
std::atomic<int64_t> starter{0};
// For a report after the stop. Both are guarded by the shim's lock.
constinit Subject last_started;
int64_t last_started_in = 0;

// Returns what is wrong, or "".
std::string ApplyWord(std::string_view word, recording::Options& options) {
  const size_t equals = word.find('=');
  const std::string name(word.substr(0, equals));
  const auto table = recording::OptionTable();
  const auto spec = std::ranges::find(table, name, &recording::OptionSpec::name);
  if (spec == table.end()) return "'" + name + "' is not an option";
  // The library heeds `minor`, but only the command can pass it on to the reports.
  if (spec->recorded ? name == "minor" : name != "suppressions")
    return name + " is an option of the command only";
  const bool has_value = equals != std::string_view::npos;
  if (!has_value && !spec->placeholder.empty()) return name + " needs a value";
  const std::string error = spec->parse(has_value ? word.substr(equals + 1) : "1", options);
  return error.empty() ? "" : name + ": " + error;
}

std::string ApplyWords(const char* const* words, recording::Options& options) {
  std::string error = ApplyVariables(options);
  for (; error.empty() && words != nullptr && *words != nullptr; ++words)
    error = ApplyWord(*words, options);
  if (!error.empty() || options.suppressions.empty()) return error;
  options.suppressions = platform::AbsolutePath(options.suppressions);
  return platform::IdentifyFile(options.suppressions)
             ? ""
             : "suppressions: " + options.suppressions + " is not a file";
}

whoholds_status StatusOfSnapshot(int error) {
  if (error == EINVAL) return WHOHOLDS_NOT_WATCHING;
  // A program with no objects to read has lost nothing.
  return error == 0 || error == ENOTSUP ? WHOHOLDS_OK : WHOHOLDS_FAILED;
}

}  // namespace

whoholds_status WithTracker(absl::FunctionRef<whoholds_status(Tracker&)> work) {
  whoholds_status status = WHOHOLDS_NOT_WATCHING;
  tracker::Observe([&](Tracker& t) { status = work(t); });
  return status;
}

whoholds_status WithLock(absl::FunctionRef<whoholds_status(Tracker*)> work) {
  std::optional<whoholds_status> status;
  // A watch may start or stop in between. Only Observe may enter a watched process, since it has
  // to hear of a fork.
  for (int tries = 0; tries < 8 && !status; ++tries) {
    tracker::Observe([&](Tracker& t) { status = work(&t); });
    if (!status && !tracker::IsWatching() && PrepareLate())
      platform::RunExclusive([&](const platform::Entry&) { status = work(nullptr); });
  }
  return status.value_or(WHOHOLDS_FAILED);
}

void DescribeSubject(Tracker& tracker, Subject& subject) {
  const recording::Options& options = tracker.options();
  subject = {};
  if (const auto shim = platform::ModuleAt(reinterpret_cast<uint64_t>(&DescribeSubject)))
    subject.library.Set({platform::PathOf(*shim)});
  subject.recording.Set({options.output, "/", tracker.writer().name()});
  subject.no_source = options.no_source;
  if (!options.suppressions.empty())
    subject.suppressions.Set({"suppressions=", options.suppressions});
}

std::string CleanName(const char* name) {
  if (name == nullptr) return "";
  std::string text(name, strnlen(name, kLongestName));
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, ' ');
  return text;
}

whoholds_status TakeWholeSnapshot() { return StatusOfSnapshot(SnapshotNow(/*whole_heap=*/true)); }

void Deliver(whoholds_answer* made, whoholds_answer** answer) {
  if (answer != nullptr) {
    *answer = made;
  } else {
    FreeAnswer(made);
  }
}

extern "C" {

WHOHOLDS_API const char* whoholds_version() { return WHOHOLDS_VERSION; }

WHOHOLDS_API const char* whoholds_status_text(whoholds_status status) {
  static constexpr std::array kTexts = {
      "done",
      "nothing is watching this process",
      "this process is watched already",
      "the launcher, whoholds attach or a parent process began that",
      "an argument is not valid",
      "no followed block is at that address",
      "memory outlived its scope",
      "the system or the whoholds command failed"};
  return static_cast<size_t>(status) < kTexts.size() ? kTexts[status] : "an unknown status";
}

WHOHOLDS_API void whoholds_answer_free(whoholds_answer* answer) { FreeAnswer(answer); }

WHOHOLDS_API whoholds_status whoholds_start(const char* const* options, whoholds_answer** answer) {
  FixedPath text;
  const whoholds_status parsed = WithLock([&](Tracker*) {
    recording::Options trial;
    const std::string error = ApplyWords(options, trial);
    const std::string folder = trial.output.empty() ? "the working directory" : trial.output;
    text.Set({error.empty() ? folder : error});
    return error.empty() ? WHOHOLDS_OK : WHOHOLDS_INVALID_ARGUMENT;
  });
  if (parsed != WHOHOLDS_OK) return Reply(parsed, answer, {text.c_str()});
  const int error = StartLate([&](recording::Options& out) { ApplyWords(options, out); });
  if (error == EALREADY) return Reply(WHOHOLDS_ALREADY_WATCHING, answer);
  if (error == platform::kConfinedError)
    return Reply(WHOHOLDS_FAILED, answer, {platform::kConfinedText});
  if (error != 0) {
    return Reply(WHOHOLDS_FAILED, answer,
                 {"cannot record in ", text.c_str(), ": ", platform::ErrorText(error)});
  }
  // Now, since a full disk may end the recording before the stop does.
  tracker::Observe([](Tracker& t) {
    t.OnAccountWanted();  // With the blocks that were taken in.
    DescribeSubject(t, last_started);
    last_started_in = platform::ProcessId();
  });
  starter = platform::ProcessId();
  return Reply(WHOHOLDS_OK, answer);
}

WHOHOLDS_API whoholds_status whoholds_stop() {
  int64_t self = platform::ProcessId();
  if (!starter.compare_exchange_strong(self, 0))
    return tracker::IsWatching() ? WHOHOLDS_NOT_YOURS : WHOHOLDS_NOT_WATCHING;
  tracker::Observe([](Tracker& t) { t.OnStopping(); });
  return StopLate() == 0 ? WHOHOLDS_OK : WHOHOLDS_NOT_WATCHING;
}

WHOHOLDS_API int whoholds_is_watching() { return tracker::IsWatching() ? 1 : 0; }

WHOHOLDS_API whoholds_status whoholds_snapshot() {
  return tracker::IsWatching() ? TakeWholeSnapshot() : WHOHOLDS_NOT_WATCHING;
}

WHOHOLDS_API whoholds_status whoholds_report(const char* const* options, whoholds_answer** answer) {
  bool wants_snapshot = false;
  tracker::Observe([&](Tracker& t) { wants_snapshot = !t.options().snapshot_budget.IsOff(); });
  if (wants_snapshot) SnapshotNow();
  for (const char* const* each = options; each != nullptr && *each != nullptr; ++each) {
    if (std::string_view(*each) == "now") hooks::python::AccountNow();
  }
  Subject subject;
  const whoholds_status found = WithLock([&](Tracker* t) {
    if (t == nullptr) {
      subject = last_started;
      return last_started_in == platform::ProcessId() ? WHOHOLDS_OK : WHOHOLDS_NOT_WATCHING;
    }
    t->OnQuestion();
    DescribeSubject(*t, subject);
    return WHOHOLDS_OK;
  });
  if (found != WHOHOLDS_OK) return Reply(found, answer);
  whoholds_answer* made = nullptr;
  const whoholds_status status = Ask(subject, recording::kAskReport, options, &made);
  Deliver(made, answer);
  return status;
}

WHOHOLDS_API whoholds_status whoholds_get_stats(whoholds_stats* stats) {
  if (stats == nullptr || stats->size < sizeof(whoholds_stats)) return WHOHOLDS_INVALID_ARGUMENT;
  *stats = {.size = sizeof(whoholds_stats)};
  return WithTracker([&](Tracker& t) {
    stats->min_size = t.options().min_size;
    stats->min_finding = t.options().min_finding;
    const Tracker::Totals totals = t.totals();
    stats->blocks_seen = totals.blocks_seen;
    stats->collected_bytes = totals.collected_bytes;
    stats->collected_stacks = totals.collected_stacks;
    return WHOHOLDS_OK;
  });
}

}  // extern "C"
}  // namespace whoholds::preload
