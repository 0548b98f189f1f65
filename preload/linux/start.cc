// Starts a preloaded shim, before any other library's constructor, and ends it.

#include <unistd.h>

#include <string>
#include <vector>

#include "hooks/hook.h"
#include "hooks/libc/exec.h"
#include "hooks/libc/lifetime.h"
#include "hooks/libc/real.h"
#include "platform/confinement.h"
#include "platform/exclusive.h"
#include "platform/files.h"
#include "platform/linux/signal_safety.h"
#include "platform/linux/vetted_filters.h"
#include "platform/modules.h"
#include "preload/environment.h"
#include "preload/linux/linked_runtimes.h"
#include "preload/runtimes.h"
#include "recording/options/options.h"
#include "recording/secrets/secrets.h"

namespace whoholds::preload {
namespace {

// For a plain LD_PRELOAD. Nobody else can tell the user what is wrong, so this may print.
recording::Options OptionsFromUser(char** environment, const std::vector<std::string>& command) {
  recording::Options options;
  if (const std::string error = recording::ApplyEnvironment(environment, options); !error.empty()) {
    platform::Complain(error + "; using the default");
  }
  CompleteOutput(options, command);
  CompleteKey(options);
  return options;
}

void StartWatching(std::vector<std::string> command, char** environment,
                   std::optional<std::string_view> handoff) {
  recording::Options options;
  if (!handoff) {
    options = OptionsFromUser(environment, command);
  } else if (!recording::DecodeHandoff(*handoff, options)) {
    return;
  }
  if (const auto shim = platform::ModuleAt(reinterpret_cast<uint64_t>(&StartWatching))) {
    hooks::FollowExec(platform::PathOf(*shim),
                      recording::EncodeHandoff(options).append(platform::FiltersEntry().text()),
                      options.output);
  }
  recording::LearnSecrets(environment);
  const int error = tracker::StartSession(options, std::move(command), AllRuntimes());
  if (error == 0 && options.native_holders) hooks::native::FollowSmallBlocks();
  if (error != 0 && !handoff) {
    platform::Complain("cannot record in " + options.output + ": " +
                       platform::DescribeError(error) + "; the program runs unwatched");
  }
}

// A shim that was only linked, or opened later, waits to be asked.
bool IsPreloaded(char** environment) {
  const auto shim = platform::ModuleAt(reinterpret_cast<uint64_t>(&IsPreloaded));
  return shim && platform::ShimPrecedesLibc() && IsListedInPreload(environment, shim->name);
}

// libc has not started yet, so `environ` is unset and the host's malloc must not be called: an
// allocator that started now would miss its own variables. Before glibc 2.34, libpthread takes the
// first place, and other libraries have started and may have set variables.
[[gnu::constructor]] void Start(int argc, char** argv, char** first_environment) {
  char** const environment = environ != nullptr ? environ : first_environment;
  hooks::real::FindAll();
  StartLinkedSanitizer();
  hooks::real::FindOperators();
  if (!IsPreloaded(environment)) return;
  const std::optional<std::string_view> handoff = TakeHandoff(environment);
  if (!platform::InheritFilters(handoff)) {
    if (!handoff)
      platform::Complain(
          std::string(platform::kConfinedText).append("; the program runs unwatched"));
    return;
  }
  if (!platform::InitExclusive()) return;
  platform::RunExclusive(
      [&](const platform::Entry&) { StartWatching({argv, argv + argc}, environment, handoff); });
  NoteLinkedRuntimes();
  // The process that stops the threads for a native scan must inherit a full mask.
  if (tracker::IsWatching() && !tracker::small_blocks::AreFollowed()) platform::TrustSignalHooks();
}

[[gnu::destructor]] void End() { hooks::Ending(recording::Ending::kExit); }

}  // namespace

// AddressSanitizer otherwise aborts a program in which it is not the first library.
WHOHOLDS_HOOK("__asan_default_options", const char*, AsanDefaultOptions, ()) {
  return "verify_asan_link_order=0";
}

}  // namespace whoholds::preload
