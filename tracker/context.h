// What every part of the tracker shares.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "platform/process.h"
#include "recording/effort/governor.h"
#include "recording/options/options.h"
#include "recording/writer.h"
#include "tracker/blocks/memory_reader.h"
#include "tracker/effort/clock.h"
#include "tracker/effort/scratch.h"
#include "tracker/effort/task.h"

namespace whoholds::tracker {

struct Context {
  Context(recording::Options options, Machine& machine);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Starts this process's recording, with a new budget. Returns 0 or an errno.
  int Open(const std::string& host);

  // A row for the report's coverage. The governor writes its own.
  void Note(std::string_view what, bool observed, std::string_view why);
  // Returns the library's resident private bytes.
  uint64_t NoteOwnMemory();
  void NotePrivacy();
  // Takes a reading of the kernel's mark for the program's, unless it is known not to be.
  void NoteHighWater(const platform::ProcessMemory& memory);

  // --snapshot-budget off forbids snapshots, and counts of small objects.
  bool MayWalkObjects() const { return !options.snapshot_budget.IsOff(); }

  // What timed work is spaced by. A loader's workers come anew in each epoch, so a forked child
  // starts at its parent's age, up to a limit.
  Nanoseconds AgeAt(ProgramTime now) const { return now.Since(opened) + age_at_fork_; }

  recording::Options options;
  Machine& machine;
  recording::Writer writer;
  Clock clock{machine};
  ProgramTime opened;
  recording::Governor governor;
  Work work;                     // Of the innermost task, so far.
  Nanoseconds time_in_jobs = 0;  // So that no job counts the time of one inside it.
  MemoryReader reader{machine, work};
  Scratch scratch{*this};

  bool can_compare = true;  // False under --verify off, or if the system forbids safe reads.
  int scopes_counting_brief_copies = 0;  // While there is one, every copy has lasted.
  bool is_adopting = false;  // The blocks that are being added were there before the watch.
  uint64_t program_started = platform::TimeOfDay();
  // The kernel's mark, if it was set before a late watch began, or by our own work.
  uint64_t foreign_high_water = 0;
  // The most that files' pages have added since the peak. The kernel's mark counts them too.
  uint64_t later_file_bytes = 0;
  bool started_late = false;

 private:
  recording::Governor NewGovernor();

  absl::flat_hash_map<std::string, std::string> notes_;
  Nanoseconds age_at_fork_ = 0;
};

}  // namespace whoholds::tracker
