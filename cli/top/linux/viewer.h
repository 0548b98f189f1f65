// Shows a feed on a terminal, and follows the keys.
#pragma once

#include <csignal>
#include <memory>

#include "cli/top/linux/feed.h"
#include "cli/top/linux/terminal.h"

namespace whoholds::cli {

// Returns at q, or at one of the signals, which the caller has blocked.
void View(Feed& feed, report::LiveView first, std::unique_ptr<Terminal> terminal,
          const sigset_t& interruptions);

}  // namespace whoholds::cli
