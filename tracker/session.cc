#include "tracker/session.h"

#include "platform/confinement.h"
#include "platform/exclusive.h"

namespace whoholds::tracker {

namespace {

Tracker* tracker = nullptr;  // Not destroyed at exit: hooks run after every destructor.
Machine* machine = nullptr;
const std::atomic<bool>* stop_flag = nullptr;
std::atomic<int64_t> owner{0};
constinit Runtimes runtimes_in_use;

void Stop() { followed_from.store(SIZE_MAX); }

int OpenRecording() {
  const int error = tracker->Open();
  if (error == 0) owner = platform::ProcessId();
  return error;
}

// It examines nothing more, since any system call may now be fatal.
void StopForFilter(const platform::Entry& entry) {
  if (IsWatching() && !entry.forked) {
    tracker->writer().header().ending = recording::Ending::kStopped;
    tracker->writer().header().stop_cause = recording::StopCause::kFilter;
  }
  Stop();
  owner = 0;
}

void ReportFailure(platform::Outcome outcome) {
  if (outcome == platform::Outcome::kConfined)
    return StopForFilter({.forked = platform::IsFreshFork()});
  Stop();
  if (outcome == platform::Outcome::kTorn) tracker->OnTornFork();
  if (!OwnsRecording()) return;
  tracker->writer().header().stop_cause = outcome == platform::Outcome::kStuck
                                              ? recording::StopCause::kStuck
                                              : recording::StopCause::kOutOfMemory;
}

// Returns whether the interpreter should be called on.
bool Deliver(const platform::Entry& entry, absl::FunctionRef<void(Tracker&)> event,
             Tracker::Needs needs) {
  if (stop_flag != nullptr && *stop_flag) Stop();
  if (IsWatching() && platform::HasGainedFilter()) StopForFilter(entry);
  if (IsWatching() && entry.forked && OpenRecording() != 0) Stop();
  if (!IsWatching()) return false;
  tracker->BeforeEvent(entry.caller, needs);
  event(*tracker);
  if (!IsWatching()) {
    owner = 0;  // The event ended the watch, and even asking for the process id may be fatal.
    return false;
  }
  tracker->AfterEvent();
  if (tracker->writer().stopped()) Stop();
  return runtimes_in_use.wants_call != nullptr && runtimes_in_use.wants_call(*tracker);
}

template <typename Work>
void Enter(Work work, platform::Signals signals) {
  bool wants_call = false;
  const platform::Outcome outcome = platform::RunExclusive(
      [&](const platform::Entry& entry) { wants_call = work(entry); }, signals);
  if (outcome != platform::Outcome::kDone && outcome != platform::Outcome::kSkipped) {
    ReportFailure(outcome);
  } else if (wants_call) {
    runtimes_in_use.call();
  }
}

}  // namespace

int StartSession(recording::Options options, std::vector<std::string> command, Runtimes runtimes) {
  const size_t min_size = options.min_size;
  runtimes_in_use = runtimes;
  machine = new RealMachine;
  tracker =
      new Tracker(std::move(options), std::move(command), followed_pointers, runtimes, *machine);
  const int error = OpenRecording();
  sample_interval = tracker->samples().interval();
  if (error == 0) followed_from.store(min_size);
  return error;
}

void EndSession() {
  Stop();
  owner = 0;
  stop_flag = nullptr;
  if (tracker != nullptr) tracker->writer().Close();
  delete std::exchange(tracker, nullptr);
  delete std::exchange(machine, nullptr);
  std::construct_at(&followed_pointers);
}

void StopSessionWhen(const std::atomic<bool>* flag) { stop_flag = flag; }

bool MayObserve() {
  if (!IsWatching()) return false;
  if (!platform::MayBeConfined()) return true;
  platform::RunExclusive(StopForFilter, platform::Signals::kLeftAlone);
  return false;
}

void Observe(absl::FunctionRef<void(Tracker&)> event, platform::Signals signals) {
  if (!MayObserve()) return;
  Enter(
      [&](const platform::Entry& entry) {
        return Deliver(entry, event, Tracker::Needs::kAllBlocks);
      },
      signals);
}

[[gnu::hot]] void ObserveRoutine(absl::FunctionRef<bool(Routine&)> shortcut,
                                 absl::FunctionRef<void(Tracker&)> event,
                                 platform::Signals signals) {
  const bool asks_first =
      platform::EntryMakesCalls(signals) || platform::IsFilterDue() || platform::IsFreshFork();
  if (asks_first ? !MayObserve() : !IsWatching()) return;
  Enter(
      [&](const platform::Entry& entry) {
        bool wants_call = false;
        platform::AskBeforeFirstCall([&] {
          if (IsWatching() && !entry.forked && shortcut(tracker->Shortcuts(entry.caller))) return;
          wants_call = Deliver(entry, event, Tracker::Needs::kOwnBlocks);
        });
        return wants_call;
      },
      signals);
}

bool OwnsRecording() {
  if (platform::IsFilterDue() && !MayObserve()) return false;
  return owner.load() != 0 && owner.load() == platform::ProcessId() && !platform::IsFreshFork();
}

}  // namespace whoholds::tracker
