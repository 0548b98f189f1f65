#include "tracker/effort/task.h"

#include <utility>

#include "tracker/context.h"

namespace whoholds::tracker {
namespace {

// Less than this takes no more than a MiB or two of memory.
constexpr Nanoseconds kCostOfLargeWork = 10 * kMillisecond;

}  // namespace

Task::Task(Context& context, std::optional<Job> job)
    : context_(context),
      job_(job),
      began_(context.machine.Now()),
      outer_work_(std::exchange(context.work, {})),
      time_in_earlier_jobs_(context.time_in_jobs) {
  context_.clock.Stop(began_);
}

Task::~Task() {
  const MachineTime now = context_.machine.Now();
  if (job_) {
    const Nanoseconds own =
        SaturatingSub(now.Since(began_), context_.time_in_jobs - time_in_earlier_jobs_);
    context_.time_in_jobs += own;
    context_.governor.Charge(*job_, std::exchange(context_.work, {}), own);
  }
  context_.work += outer_work_;
  context_.clock.Resume(now);
}

void Task::Count(const Work& work) { context_.work += work; }

const Work& Task::work() const { return context_.work; }

Nanoseconds Task::elapsed() const { return context_.machine.Now().Since(began_); }

bool Task::MayGoOn() {
  if (!cut_short_ && ShareUsed() >= 1) CutShort();
  return !cut_short_;
}

double Task::ShareUsed(const Work& ahead) {
  Work all = work();
  all += ahead;
  if (CostOf(all) >= kCostOfLargeWork) UseScratch();
  if (!job_ && !stands_for_) return 0;
  // The program feels all the tasks that follow one another as one pause.
  const Nanoseconds pause = context_.machine.Now().Since(context_.clock.stopped_at());
  return context_.governor.ShareUsed(job_, all, pause + CostOf(ahead));
}

void Task::UseScratch() { context_.scratch.Begin(); }

void Task::MeasureScratch() {
  if (context_.scratch.IsInUse()) context_.NoteOwnMemory();
}

void Task::CutShort() {
  const std::optional<Job> job = job_ ? job_ : stands_for_;
  if (!std::exchange(cut_short_, true) && job) context_.governor.NoteCut(*job);
}

}  // namespace whoholds::tracker
