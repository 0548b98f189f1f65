#include "tracker/effort/scratch.h"

#include "tracker/context.h"

namespace whoholds::tracker {

void Scratch::Begin() {
  if (IsInUse()) return;
  context_.writer.header().scratch_until = MachineTime::Max();
  const auto memory = context_.machine.ReadProcessMemory();
  mark_before_ = memory ? memory->high_water : 0;
  if (memory) context_.NoteHighWater(*memory);
  if (tell_heap_ != nullptr) tell_heap_(true);
}

void Scratch::End() {
  const Task task(context_);
  if (tell_heap_ != nullptr) tell_heap_(false);
  context_.writer.ReleasePages();
  recording::Header& header = context_.writer.header();
  const auto memory = context_.machine.ReadProcessMemory();
  if (memory && memory->high_water > mark_before_)
    header.scratch_high_water = context_.foreign_high_water = memory->high_water;
  mark_before_.reset();
  header.scratch_until = context_.machine.Now();
}

}  // namespace whoholds::tracker
