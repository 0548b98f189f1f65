// What a process notes so that analysis can join it with the others of its job, and when.
#pragma once

#include "tracker/blocks/block_table.h"
#include "tracker/blocks/file_table.h"
#include "tracker/job/fingerprint_log.h"
#include "tracker/job/object_groups.h"
#include "tracker/job/segment_log.h"

namespace whoholds::tracker {

class JobLog {
 public:
  JobLog(Context& context, BlockTable& blocks, FileTable& files, ObjectGroups::Handover& handover)
      : context_(context),
        fingerprints_(context, blocks, files),
        segments_(context),
        groups_(context, blocks, handover) {}

  void OnMapped(const Block& mapping, int descriptor);
  // Before the bytes go, and before the block does.
  void OnFreeing(Block& block) { fingerprints_.OnFreeing(block); }
  void OnRemoved(const Block& block);

  // After every event. It does something only now and then.
  void Poll(bool is_importing);
  bool IsPollDue() { return context_.clock.Recent() >= next_poll_; }
  void OnSleep();
  void OnEnd();

  ObjectGroups& groups() { return groups_; }

 private:
  void ReadRank();
  void ReadRankSoonIfUnknown();

  Context& context_;
  FingerprintLog fingerprints_;
  SegmentLog segments_;
  ObjectGroups groups_;
  recording::RankRecord* rank_ = nullptr;
  ProgramTime next_poll_ = context_.opened + kLasting;
  ProgramTime next_rank_reading_;
};

}  // namespace whoholds::tracker
