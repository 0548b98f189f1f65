#include "preload/runtimes.h"

#include "hooks/native/scan.h"
#include "hooks/python/frames.h"
#include "hooks/python/interpreter.h"
#include "hooks/python/safe_points.h"
#include "hooks/torch/self_check.h"
#include "platform/private_heap.h"
#include "preload/snapshot_wish.h"

namespace whoholds::preload {
namespace {

void NoticeModule(tracker::Tracker& tracker, const platform::Module& module) {
  hooks::python::NoticeModule(tracker, module);
  hooks::torch::NoticeModule(tracker, module);
  hooks::torch::NoticeVersion(tracker, module);
}

thread_local bool has_wish = false;

bool WantsCall(tracker::Tracker& tracker) {
  const bool is_due = hooks::python::WantsCall(tracker) || hooks::native::WantsScan(tracker);
  has_wish = !is_due && HasNewWish(tracker);
  return is_due || has_wish;
}

void Call() {
  if (has_wish) return ServeWish();
  if (hooks::python::TheInterpreter() != nullptr) return hooks::python::RequestCall();
  hooks::native::ScanIfDue();
}

}  // namespace

tracker::Runtimes AllRuntimes() {
  return {&hooks::python::Frames(), NoticeModule, WantsCall, Call, platform::SetLargeWork};
}

}  // namespace whoholds::preload
