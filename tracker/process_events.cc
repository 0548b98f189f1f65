// The events of the process as a whole, and the tracker's answers to plain questions.

#include <algorithm>
#include <bit>
#include <utility>

#include "platform/assert.h"
#include "platform/exclusive.h"
#include "platform/files.h"
#include "recording/secrets/secrets.h"
#include "tracker/core.h"
#include "tracker/device/devices.h"
#include "tracker/events.h"

namespace whoholds::tracker {
namespace {

std::vector<std::string> CommandToRecord(std::vector<std::string> command, bool no_mask) {
  // The shell that system() starts is given the hand-off, with the key of the hashes, in a word.
  const bool has_key = std::ranges::any_of(command, [](const std::string& word) {
    return word.find(recording::kHandoffVariable) != std::string::npos;
  });
  if (no_mask && !has_key) return command;
  return recording::MaskCommand(std::move(command), platform::PathExists);
}

}  // namespace

Tracker::Tracker(recording::Options options, std::vector<std::string> command,
                 PointerFilter& filter, Runtimes runtimes, Machine& machine) {
  recording::ShowAllKeys(options.no_mask);
  command = CommandToRecord(std::move(command), options.no_mask);
  core_ = std::make_unique<Core>(*this, std::move(options), std::move(command), filter, runtimes,
                                 machine);
}

Tracker::~Tracker() = default;

void NoteStartedProgram() { FingerprintLog::ExpectOtherProcesses(); }

int Tracker::Open() { return core_->Open(); }

Routine& Tracker::Shortcuts(platform::Registers caller) {
  core_->caller = caller;
  return core_->routine;
}

void Tracker::BeforeEvent(platform::Registers caller, Needs needs) {
  Context& context = core_->context;
  core_->caller = caller;
  core_->logs->lag.Update(context);
  const ProgramTime now = context.writer.header().last_event = context.clock.Now();
  context.governor.SetRunTime(now.Since(context.opened));
  if (needs == Needs::kAllBlocks) core_->routine.EnterAll();
  core_->routine.EnterLasting();
}

void Tracker::Adopt(absl::FunctionRef<void()> event) {
  BeforeEvent({});
  core_->context.is_adopting = true;
  event();
  core_->context.is_adopting = false;
}

void Tracker::AfterEvent() {
  if (core_->context.scratch.IsInUse()) core_->context.scratch.End();
  core_->routine.TakeStack();
  if (core_->logs->job.IsPollDue()) core_->routine.EnterAll();
  core_->logs->job.Poll(core_->stacks.IsImporting());
  // The check goes through every block, so a large table is checked only now and then.
  WHOHOLDS_ASSERT((blocks().all().size() > 256 && !std::has_single_bit(totals().blocks_seen)) ||
                  FindBrokenInvariant().empty());
}

void Tracker::OnTornFork() const { core_->torn_fork.Write(); }

void Tracker::OnSleep(Nanoseconds duration) {
  Core& core = *core_;
  core.Examine(core.logs->meter.DueAtSleep(), ContentSearch::Occasion::kSleep, duration);
  const bool has_news = core.logs->provenance.HasEdges() || core.files.HasMappings();
  if (has_news && core.context.governor.Allows(Job::kRecheck)) {
    Task task(core.context, Job::kRecheck);
    platform::ShareOwnDescriptors([&] {
      core.files.ScanAll();
      core.RecheckCopies(task, std::min(duration, kSecond));
    });
  }
  core.logs->account.BeforeWaiting();
  core.logs->job.OnSleep();
}

Tracker::PauseMark Tracker::BeforeSleepUntil() const {
  return PauseMark{core_->context.clock.paused()};
}

void Tracker::AfterSleepUntil(PauseMark mark, Nanoseconds duration) {
  Clock& clock = core_->context.clock;
  clock.Refund(std::min(SaturatingSub(clock.paused(), static_cast<Nanoseconds>(mark)), duration));
}

void Tracker::AfterForkInParent(int64_t child) {
  core_->logs->job.groups().AfterForkInParent(child);
}

void Tracker::AfterForkInChild() { core_->logs->job.groups().AfterForkInChild(); }

void Tracker::BeforeKillingChild(int64_t child) { core_->logs->job.groups().BeforeKill(child); }

void Tracker::OnTeardown() {
  if (core_->logs->devices) core_->logs->devices->meter().AddToCourses();
  writer().header().teardown = Now();
}

// Not at a normal exit, where the interpreter's teardown has touched every object.
void Tracker::OnAbruptExit() { core_->logs->job.groups().CountOwnCopies(std::nullopt); }

void Tracker::OnEnd(recording::Ending ending) {
  Core& core = *core_;
  core.Examine(PeakMeter::Due::kRequired, ContentSearch::Occasion::kEnd);
  core.logs->account.OnEnd();
  platform::ShareOwnDescriptors([&] {
    core.files.ScanAll();
    core.logs->provenance.SettleAll();
    core.logs->holders.OnEnd();
    if (core.logs->devices) core.logs->devices->OnEnd();
  });
  core.context.NoteOwnMemory();
  core.context.writer.header().ending = ending;
  core.logs->job.OnEnd();
}

void Tracker::OnExecFailed() { writer().header().ending = recording::Ending::kUnknown; }

void Tracker::OnDriverEnding() {
  core_->logs->provenance.SettleAll(true);
  if (core_->logs->devices) core_->logs->devices->SetReader(nullptr);
}

void Tracker::OnLibraryUnloaded() { core_->stacks.ForgetAddresses(); }

void Tracker::OnReadsForbidden() {
  if (!std::exchange(core_->context.can_compare, false)) return;
  Note("bytes", false,
       "the program forbade itself process_vm_readv or process_vm_writev, so no later copy could "
       "be confirmed");
}

void Tracker::OnStartedLate() {
  Context& context = core_->context;
  if (const auto memory = context.reader.ReadProcessMemory())
    context.foreign_high_water = memory->high_water;
  context.writer.header().peak.high_water = 0;
  context.started_late = true;
  context.program_started = std::min(context.program_started, platform::TimeOfDayAtStart());
  context.NotePrivacy();
}

void Tracker::OnStopping() {
  ++core_->context.scopes_counting_brief_copies;
  core_->logs->search.ReopenCoarse();
}

void Tracker::OnQuestion() {
  Core& core = *core_;
  const Task task(core.context);
  core.logs->search.ReopenCoarse();
  // What is alive now is reported whatever its age, so young blocks are searched for too.
  core.Examine(PeakMeter::Due::kRequired, ContentSearch::Occasion::kEnd, kLasting);
  core.logs->account.Settle();
  if (core.logs->devices) core.logs->devices->meter().AddToCourses();
  platform::ShareOwnDescriptors([&] {
    core.files.ScanAll();
    if (core.context.can_compare)
      core.logs->provenance.Recheck([] { return true; }, ProgramTime::Max());
  });
  core.context.NoteOwnMemory();
}

void Tracker::OnAccountWanted() {
  core_->Examine(PeakMeter::Due::kRequired, ContentSearch::Occasion::kRelease);
  core_->logs->account.TallyAtAnyCost();
}

void Tracker::WhilePaused(absl::FunctionRef<void()> work) {
  const Task task(core_->context);
  work();
}

Tracker::Totals Tracker::totals() const {
  Totals totals{.blocks_seen = core_->context.writer.header().blocks_seen};
  core_->logs->holders.ForEachCollected([&](const recording::CollectedRecord& record) {
    totals.collected_bytes += record.bytes;
    ++totals.collected_stacks;
  });
  return totals;
}

void Tracker::Note(std::string_view what, bool observed, std::string_view why) {
  core_->context.Note(what, observed, why);
}

StackId Tracker::CaptureStack() { return core_->CaptureStack(); }

ProgramTime Tracker::Now() { return core_->context.clock.Now(); }

const recording::Options& Tracker::options() const { return core_->context.options; }

const BlockTable& Tracker::blocks() const { return core_->blocks; }

const Samples& Tracker::samples() const { return core_->samples; }

Snapshots Tracker::snapshots() { return Snapshots(*core_); }

Annotations& Tracker::annotations() { return core_->annotations; }

Devices& Tracker::devices() { return core_->EnsureDevices(); }

recording::Writer& Tracker::writer() { return core_->context.writer; }

}  // namespace whoholds::tracker
