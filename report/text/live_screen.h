// The screen of `whoholds top`, as lines of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model.h"

namespace whoholds::report {

// One look at a run.
struct LiveView {
  // The RAM, or one GPU.
  struct Pool {
    std::string name;
    uint64_t now = 0;
    uint64_t peak = 0;
    std::vector<std::pair<double, uint64_t>> course;  // Seconds and bytes, oldest first.
  };
  struct Row {
    std::string pool;  // Empty for the RAM.
    std::string title;
    std::string whereabouts;
    uint64_t bytes = 0;
    std::optional<int64_t> per_minute;
    analysis::AccountRow largest;
    std::string key;
  };
  struct Member {
    std::string label;
    int64_t pid = 0;
    uint64_t resident = 0;
  };

  std::string command;
  double seconds = 0;
  bool is_running = false;  // Otherwise the rows are those at the peak.
  std::vector<Pool> pools;
  std::vector<Row> rows;  // Largest first.
  std::vector<Member> processes;
  std::vector<analysis::Finding> findings;
  std::string notice;

  // The rows, and then the findings.
  size_t choices() const { return rows.size() + findings.size(); }
};

struct Screen {
  size_t width = 80;
  size_t height = 24;
  bool has_unicode = false;
};

struct ScreenLine {
  enum class Look : uint8_t { kPlain, kHeading, kChart, kChosen, kFinding };

  std::string text;  // Printable, and no longer than the screen is wide.
  Look look = Look::kPlain;
};

inline constexpr Screen kSmallestScreen{.width = 40, .height = 10};

// No more lines than the screen has. Without a `choice` it leaves out the line of keys.
std::vector<ScreenLine> LayOutOverview(const LiveView& view, Screen screen,
                                       std::optional<size_t> choice);

// All that is known of one choice, in however many lines.
std::vector<ScreenLine> LayOutDetails(const LiveView& view, Screen screen, size_t choice);

}  // namespace whoholds::report
