// Keeps the shares of some tallies, evenly through the run, so that analysis can tell what grew.

#pragma once

#include <array>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "recording/format/account_format.h"
#include "tracker/account/share_log.h"
#include "tracker/blocks/stack_table.h"

namespace whoholds::tracker {

class CourseLog {
 public:
  CourseLog(Context& context, const StackTable& stacks, const ShareLog& names)
      : context_(context), stacks_(stacks), names_(&names) {}
  // Of one GPU's tensors.
  CourseLog(Context& context, const StackTable& stacks, uint8_t gpu)
      : context_(context), stacks_(stacks), gpu_(gpu) {}

  uint64_t allocated() const { return now_.allocated; }

  // From the last stack that was captured.
  void OnAllocated(uint64_t bytes);
  void OnStack(recording::StackId stack);
  void Add(const Shares& shares);

 private:
  static constexpr size_t kSlots = recording::CourseRecord::kSlots;

  size_t ChooseSlot() const;

  Context& context_;
  const StackTable& stacks_;
  const ShareLog* names_ = nullptr;
  uint8_t gpu_ = 0;
  recording::CourseRecord* record_ = nullptr;
  absl::flat_hash_map<ShareKey, recording::ShareCourseRecord*> shares_;
  std::array<uint64_t, kSlots> totals_{};
  recording::CourseRecord::Point now_;
  uint64_t line_ = 0;
};

}  // namespace whoholds::tracker
