// What a process notes so that analysis can join it with the others of its job.
#pragma once

#include <memory>

#include "tracker/blocks/block_table.h"
#include "tracker/blocks/file_table.h"

namespace whoholds::tracker {

class ObjectGroups;

class JobLog {
 public:
  JobLog(Context& context, BlockTable& blocks, FileTable& files);
  ~JobLog();

  // At the start, and again in a forked child.
  void OnOpened();
  void OnMapped(const Block& mapping, int descriptor);
  // Before the bytes go, and before the block does.
  void OnFreeing(const Block& block);
  void OnRemoved(const Block& block);

  // After every event. It looks only now and then.
  void Poll();
  // The program is about to sleep or to end.
  void Look();

  ObjectGroups& groups();

  // In a forked child that cannot be watched: leaves a recording that says so. It changes nothing
  // of the tracker's, and needs no lock.
  void LeaveWordOfTornFork() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace whoholds::tracker
