// Groups of small objects, which no block shows: what forked children copy of them, and how they
// grow.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "recording/format/job_format.h"
#include "tracker/blocks/block_table.h"
#include "tracker/context.h"
#include "tracker/job/object_group.h"

namespace whoholds::tracker {

class ObjectGroups {
 public:
  struct Sampled {
    recording::ObjectGroup group;
    std::vector<uint64_t> samples;
    std::string path;
  };
  using Groups = std::shared_ptr<const std::vector<Sampled>>;
  // What a parent leaves for the child that it is about to fork.
  struct Handover {
    StackId stack{};
    Groups groups;
  };

  ObjectGroups(Context& context, BlockTable& blocks, Handover& handover)
      : context_(context), blocks_(blocks), handover_(handover) {}

  void BeforeFork(StackId stack, FindGroups find);
  void AfterForkInParent(int64_t child);
  void AfterForkInChild();
  // Counts the pages that this process has copied of its parent's groups. Without a job, it must.
  void CountOwnCopies(std::optional<Job> job);
  void BeforeKill(int64_t child);

  // An arena of the interpreter's, or a sample of small blocks, has come or gone.
  void OnSmall(int64_t bytes, bool is_objects);
  // The program sleeps, forks, or has made a large block.
  void OnOtherWork();
  uint64_t small_bytes() const { return small_bytes_; }

  // Decides whether memory outside blocks has grown enough for a count.
  void CheckGrowth();
  bool WantsCount() const { return wants_count_; }
  // The last count came well after it was asked for, so one native call has built many objects.
  // They were in no variable yet.
  bool WasCountLate() const { return was_count_late_; }
  void AskForFollowUp();
  // Whether most of the objects were in no group.
  bool CountGrowth(FindGroups find);

 private:
  std::vector<ObjectGroup> Find(FindGroups find, Job job, const CensusRequest& request);
  Sampled Sample(ObjectGroup group) const;
  uint64_t PrivateBytes() const;
  int64_t OutsideBlocks(uint64_t private_bytes) const;

  Context& context_;
  BlockTable& blocks_;
  Handover& handover_;

  ProgramTime counted_at_;
  uint64_t private_at_count_ = 0;
  std::deque<std::pair<int64_t, Groups>> children_;  // The latest.
  std::vector<recording::KilledChildRecord*> killed_;
  size_t kills_ = 0;

  Groups inherited_;
  std::vector<recording::InheritedGroupRecord*> inherited_records_;

  bool wants_count_ = false;
  ProgramTime checked_at_ = context_.opened;
  uint64_t private_at_growth_ = 0;
  int64_t outside_at_growth_ = 0;
  uint64_t largest_group_ = 0;
  uint32_t censuses_ = 0;
  int follow_ups_left_ = 0;
  bool is_follow_up_ = false;
  bool was_count_late_ = false;
  uint64_t small_bytes_ = 0;
  uint64_t object_bytes_ = 0;    // A part of them.
  uint64_t small_at_count_ = 0;  // The most at any count.
  uint64_t least_since_count_ = 0;
  uint64_t objects_with_libraries_ = 0;  // At the last count that went through those too.
};

}  // namespace whoholds::tracker
