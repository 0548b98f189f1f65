// What the shared code calls for the two features that Windows lacks. Each tells the report.

#include "hooks/cuda/call.h"
#include "hooks/cuda/cupti.h"
#include "hooks/native/scan.h"
#include "hooks/native/small_heap.h"

namespace whoholds::hooks {

void cuda::ExpectInjection() {
  if (Mode() == recording::CudaMode::kCupti || Mode() == recording::CudaMode::kBoth)
    NoteGap("cupti", "that back end is not available on Windows; use --cuda wrappers");
}

void cuda::FollowRunningDriver() {
  NoteGap("cuda calls",
          "the runtime was in use before watching began, so only torch's tensors were seen");
}

void cuda::LeaveRunningDriver() {}

namespace native {

bool WantsScan(tracker::Tracker& tracker) {
  if (tracker.options().native_holders)
    tracker.Note("native holders", false, "--native-holders is not available on Windows");
  return false;
}

void FollowSmallBlocks() {}
void StopFollowingSmallBlocks() {}
void ScanIfDue() {}
void BeforeFree() {}
void ScanPaths() {}
bool ScanNow(bool /*whole_heap*/) { return false; }

}  // namespace native
}  // namespace whoholds::hooks
