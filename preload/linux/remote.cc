// Serves `whoholds attach` and `whoholds snapshot`.

#include "recording/remote.h"

#include <pthread.h>

#include <atomic>
#include <cerrno>

#include "hooks/hook.h"
#include "hooks/libc/real.h"
#include "hooks/python/safe_points.h"
#include "preload/late_start.h"

namespace whoholds::preload {
namespace {

using recording::Order;
using recording::Request;

std::atomic<int64_t> serving{0};  // A process id, since a fork does not copy the thread.
constinit Request request{.version = 0};
// Several, so that one command can still read its answer when the next is being served.
constinit std::array<recording::Reply, 16> replies;
size_t replies_used = 0;
bool attached = false;

// The copies that exist already have lasted, so they are searched for at once.
int Attach() {
  const int error = StartLate([](recording::Options& options) {
    recording::DecodeHandoff(request.handoff.data(), options);
  });
  if (error != 0) return error;
  attached = true;
  hooks::python::AccountNow();
  tracker::Observe([](tracker::Tracker& t) { t.OnSleep(2 * tracker::kLasting); });
  return 0;
}

int Obey() {
  if (request.order == Order::kAttach) return Attach();
  if (request.order == Order::kDetach) return std::exchange(attached, false) ? StopLate() : EINVAL;
  const int error = SnapshotNow();
  hooks::python::AccountNow();
  return error;
}

// The thread that the command borrowed may hold the GIL, or a lock that its owner is waiting for.
// So the work is done by this one, which has all signals blocked.
void* Serve(void* argument) {
  constexpr int kMostWaits = 2000;
  recording::Reply& reply = *static_cast<recording::Reply*>(argument);
  for (int i = 0; i < kMostWaits && std::atomic_ref(reply.released) == 0; ++i)
    hooks::real::usleep(500);
  reply.error = Obey();
  serving = 0;
  std::atomic_ref(reply.done) = 1;
  return nullptr;
}

}  // namespace

WHOHOLDS_HOOK("whoholds_remote", int64_t, Remote, (const Request* given)) {
  if (given->version != Request::kVersion) return -EPROTO;
  if (serving.exchange(platform::ProcessId()) == platform::ProcessId()) return -EBUSY;
  request = *given;
  request.handoff.back() = '\0';
  recording::Reply& reply = replies[replies_used++ % replies.size()] = {};
  pthread_t thread{};
  if (const int error = pthread_create(&thread, nullptr, Serve, &reply); error != 0) {
    serving = 0;
    return -error;
  }
  pthread_detach(thread);
  return reinterpret_cast<int64_t>(&reply);
}

}  // namespace whoholds::preload
