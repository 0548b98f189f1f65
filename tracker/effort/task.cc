#include "tracker/effort/task.h"

#include <utility>

#include "tracker/context.h"

namespace whoholds::tracker {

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
  cut_short_ = cut_short_ || (job_ && !context_.governor.AllowsMore(*job_, work(), elapsed()));
  return !cut_short_;
}

}  // namespace whoholds::tracker
