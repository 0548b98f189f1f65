// The whole terminal, through the system's ncurses. That is loaded at run time, so that it reads
// the system's descriptions of terminals, and so that the other verbs need nothing but libc.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "report/text/live_screen.h"

namespace whoholds::cli {

class Terminal {
 public:
  enum class Key : uint8_t { kNone, kUp, kDown, kOpen, kBack, kSnapshot, kQuit };

  // The error says why standard input and output are no terminal that can be drawn on.
  static absl::StatusOr<std::unique_ptr<Terminal>> Open();
  // What can be told without opening it.
  static report::Screen OfStandardOutput();

  Terminal() = default;
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  virtual ~Terminal() = default;  // It puts the terminal back as it was.

  virtual report::Screen screen() const = 0;
  virtual void Show(const std::vector<report::ScreenLine>& lines) = 0;
  // Waits for a fifth of a second at most.
  virtual Key ReadKey() = 0;
};

}  // namespace whoholds::cli
