#include "preload/snapshot_wish.h"

#include <atomic>
#include <cerrno>

#include "hooks/native/scan.h"
#include "hooks/python/api.h"
#include "hooks/python/safe_points.h"
#include "recording/remote.h"
#include "tracker/session.h"

namespace whoholds::preload {
namespace {

using hooks::python::py;
using hooks::python::TheInterpreter;

// No two recordings lie at the same address, even across a fork.
const recording::Header* wish_is_in = nullptr;
recording::SnapshotWishRecord* wish = nullptr;
uint64_t begun = 0;

void Finish() {
  hooks::python::AccountNow();
  tracker::Observe([&](tracker::Tracker& t) {
    if (wish_is_in == &t.writer().header()) wish->wanted = 0;
  });
}

int PendingCall(void* /*unused*/) {
  if (hooks::python::SnapshotNow() != EBUSY) Finish();
  return 0;
}

}  // namespace

bool HasNewWish(tracker::Tracker& tracker) {
  recording::Writer& writer = tracker.writer();
  if (std::exchange(wish_is_in, &writer.header()) != &writer.header()) {
    wish = writer.Append(recording::SnapshotWishRecord{});
  }
  if (std::atomic_ref(wish->tally_wanted).load(std::memory_order_relaxed) != 0) {
    const uint64_t began = platform::Now();
    tracker.OnAccountWanted();
    wish->tally_cost = platform::Now() - began;
    wish->tally_wanted = 0;
  }
  const uint64_t wanted = std::atomic_ref(wish->wanted).load(std::memory_order_relaxed);
  if (wanted == 0 || wanted == begun) return false;
  const auto* python = TheInterpreter();
  if (python != nullptr && (py.Py_AddPendingCall == nullptr || python->is_initialized() == 0 ||
                            python->this_thread_state() == nullptr)) {
    return false;
  }
  begun = wanted;
  return true;
}

void ServeWish() {
  const int saved_errno = errno;
  if (TheInterpreter() != nullptr) {
    py.Py_AddPendingCall(PendingCall, nullptr);
  } else {
    hooks::native::ScanPaths();
    Finish();
  }
  errno = saved_errno;
}

}  // namespace whoholds::preload
