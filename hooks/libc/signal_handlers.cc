// Learns of the program's signal handlers. The calls themselves pass unchanged.

#include <cerrno>
#include <csignal>
#include <string_view>

#include "hooks/hook.h"
#include "hooks/libc/real.h"
#include "platform/linux/signal_safety.h"
#include "platform/modules.h"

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
  name = name.substr(name.rfind('/') + 1);
  return name == "libtorch_python.so" ||
         ((name.starts_with("libpython") || name.starts_with("python")) &&
          platform::FindExport(*module, "PyOS_setsig") != nullptr);
}

void Before(int signal, sighandler_t handler) {
  if (handler == SIG_DFL || handler == SIG_IGN || handler == SIG_HOLD) return;
  const bool was_held = platform::MustHoldSignals();
  platform::BeforeHandler(signal, !was_held && IsHarmless(handler));
  if (!was_held && platform::MustHoldSignals() && tracker::IsWatching()) platform::AwaitExclusive();
}

}  // namespace

WHOHOLDS_HOOK("sigaction", int, Sigaction,
              (int signal, const struct sigaction* action, struct sigaction* old)) {
  if (action != nullptr) Before(signal, action->sa_handler);
  return real::sigaction(signal, action, old);
}
WHOHOLDS_ALIAS("__sigaction", "sigaction");

#define WHOHOLDS_SIGNAL_HOOK(name)                                                      \
  WHOHOLDS_HOOK(#name, sighandler_t, Hook_##name, (int number, sighandler_t handler)) { \
    Before(number, handler);                                                            \
    return real::name(number, handler);                                                 \
  }

WHOHOLDS_SIGNAL_HOOK(signal)
WHOHOLDS_ALIAS("bsd_signal", "signal");
WHOHOLDS_SIGNAL_HOOK(sysv_signal)
WHOHOLDS_ALIAS("__sysv_signal", "sysv_signal");
WHOHOLDS_SIGNAL_HOOK(sigset)

}  // namespace whoholds::hooks
