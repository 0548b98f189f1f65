// Groups of small objects, which no block shows: what forked children copy of them, and how they
// grow.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "recording/format/job_format.h"
#include "tracker/blocks/block_table.h"

namespace whoholds::tracker {

// As an interpreter's hook finds it.
struct ObjectGroup {
  std::string path;
  uint64_t objects = 0;
  uint64_t bytes = 0;
  std::vector<uint64_t> pages;  // Addresses. No page is in two groups.
  StackId container{};
};

class ObjectGroups {
 public:
  // Walks the objects until the deadline, and says whether it got through them.
  using Census = absl::FunctionRef<bool(Nanoseconds deadline, std::vector<ObjectGroup>& out)>;

  ObjectGroups(Context& context, BlockTable& blocks);

  void OnOpened();

  void BeforeFork(StackId stack, Census census);
  void AfterForkInParent(int64_t child);
  void AfterForkInChild();
  // Counts what this process has copied of its parent's groups.
  void LookAtOwnCopies(bool ending);
  void BeforeKill(int64_t child);

  void LookAtGrowth();
  bool WantsCensus() const { return wants_census_; }
  void CountGrowth(Census census);

 private:
  struct Sampled {
    recording::ObjectGroup group;
    std::vector<uint64_t> samples;
    std::string path;
  };
  using Groups = std::shared_ptr<const std::vector<Sampled>>;

  Groups Take(Census census, Budget& budget, Nanoseconds longest);
  Sampled Sample(ObjectGroup group) const;
  int64_t OutsideBlocks(uint64_t private_bytes) const;

  Context& context_;
  BlockTable& blocks_;

  StackId fork_stack_{};
  Groups at_fork_;
  Nanoseconds counted_at_ = 0;
  uint64_t private_at_count_ = 0;
  Budget fork_budget_;
  std::deque<std::pair<int64_t, Groups>> children_;  // The latest.
  std::vector<recording::KilledChildRecord*> killed_;
  size_t kills_ = 0;

  Groups inherited_;
  std::vector<recording::InheritedGroupRecord*> inherited_records_;
  Budget copy_budget_{10 * kMillisecond, 0.001};

  bool wants_census_ = false;
  bool said_unfinished_ = false;
  Nanoseconds started_ = 0;
  Nanoseconds grown_at_ = 0;
  uint64_t private_at_growth_ = 0;
  int64_t outside_at_growth_ = 0;
  uint64_t largest_group_ = 0;
  Budget growth_budget_;
};

}  // namespace whoholds::tracker
