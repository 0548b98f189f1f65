// Learns of the program's signal handlers. The calls themselves pass unchanged.

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "hooks/hook.h"
#include "hooks/libc/real.h"
#include "platform/linux/signal_safety.h"
#include "platform/modules.h"
#include "recording/known_libraries.h"

namespace whoholds::hooks {
namespace {

// CPython's own handlers set a flag or print a traceback, and those of torch's DataLoader workers
// end the process on the spot. A program that links CPython statically may have others in the same
// module, so the name counts too.
bool IsHarmless(sighandler_t handler) {
  const auto module = platform::ModuleAt(reinterpret_cast<uint64_t>(handler));
  if (!module) return false;
  std::string_view name = module->name;
  if (name.empty()) name = program_invocation_short_name;
  return known::FileNameOf(name) == known::kTorchPythonLibrary ||
         (known::IsInterpreter(name) && platform::FindExport(*module, "PyOS_setsig") != nullptr);
}

void BeforeRisk() {
  static constinit std::atomic<bool> is_settled{false};
  platform::HoldSignalsFromNowOn();
  if (is_settled || !tracker::IsWatching()) return;
  platform::AwaitExclusive();
  is_settled = true;
}

void Before(int signal, sighandler_t handler) {
  if (handler == SIG_DFL || handler == SIG_IGN || handler == SIG_HOLD) return;
  if (platform::MustHoldSignals() || !IsHarmless(handler)) return BeforeRisk();
  platform::AllowHandler(signal);
}

}  // namespace

// No aliases: another library's `sigaction` may reach libc through `__sigaction`.
#define WHOHOLDS_SIGACTION_HOOK(name)                                                  \
  WHOHOLDS_HOOK(#name, int, Hook_##name,                                               \
                (int number, const struct sigaction* action, struct sigaction* old)) { \
    if (action != nullptr) Before(number, action->sa_handler);                         \
    return real::name(number, action, old);                                            \
  }

#define WHOHOLDS_SIGNAL_HOOK(name)                                                      \
  WHOHOLDS_HOOK(#name, sighandler_t, Hook_##name, (int number, sighandler_t handler)) { \
    Before(number, handler);                                                            \
    return real::name(number, handler);                                                 \
  }

WHOHOLDS_SIGACTION_HOOK(sigaction)
WHOHOLDS_SIGACTION_HOOK(__sigaction)
WHOHOLDS_SIGNAL_HOOK(signal)
WHOHOLDS_SIGNAL_HOOK(bsd_signal)
WHOHOLDS_SIGNAL_HOOK(sysv_signal)
WHOHOLDS_SIGNAL_HOOK(__sysv_signal)
WHOHOLDS_SIGNAL_HOOK(sigset)

// libc's own handler then unwinds the thread from wherever it is.
WHOHOLDS_HOOK("pthread_setcanceltype", int, SetCancelType, (int type, int* old)) {
  if (type == PTHREAD_CANCEL_ASYNCHRONOUS) BeforeRisk();
  return real::pthread_setcanceltype(type, old);
}

}  // namespace whoholds::hooks
