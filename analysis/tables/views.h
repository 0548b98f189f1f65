// What the page and the exports show beyond report.json. Times are seconds since the run began.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/model.h"
#include "platform/range.h"

namespace whoholds::analysis {

class Run;

struct Point {
  double seconds = 0;
  uint64_t bytes = 0;
};

// From the first block of a line to the last.
struct Lifetime {
  double born = 0;
  double ended = 0;
  bool freed = false;  // Otherwise `ended` is where the recording ends.
};

// One place that the bytes of a second copy went through.
struct Stage {
  std::optional<Memory> memory;  // Empty for the file itself.
  SiteRole role{};               // Original, copy, or none for the stages before and after them.
  std::string arrival;  // "mapped", "read", "copied", "cast to bf16", ...; empty for the first.
  std::string path;     // Of the file.
  std::optional<Site> site;
  std::optional<Lifetime> lifetime;
};

struct CopyFlow {
  std::vector<Stage> stages;
  std::vector<Point> held_twice;
  Drawing holders;  // Its blocks are named after their roles.
};

// Collections that freed followed blocks. Those close together share an entry.
struct Collections {
  int64_t pid = 0;
  double seconds = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
};

// What one stack allocated.
struct Allocation {
  std::vector<uint32_t> frames;       // Innermost first. Of a folded entry, at most its line.
  uint64_t folded_stacks = 0;         // Not zero if the entry stands for several small stacks.
  std::array<uint64_t, 5> at_peak{};  // Resident, by recording::Memory.
  uint64_t total_blocks = 0;
  uint64_t total_bytes = 0;

  // The resident bytes at the peak again, in single blocks as far as those are known.
  struct Piece {
    int memory = 0;
    uint64_t bytes = 0;
    double born = 0;
  };
  std::vector<Piece> pieces;
};

struct ProfileFrame {
  Frame frame;
  std::string source;  // Only for a line that some stack is blamed on.
};

// What happened on one GPU, and what was there afterwards.
struct DeviceTrace {
  enum class Action : uint8_t { kReserve, kRelease, kMap, kUnmap, kAllocate, kFree, kRefused };
  struct Piece {
    Range addresses;
    size_t allocation = 0;  // Its stack's, among those of the profile.
  };
  struct Event {
    Action action{};
    Piece piece;
    double seconds = 0;
  };
  struct Segment {
    Piece whole;
    std::vector<Piece> blocks;  // By address.
  };

  int device = 0;
  std::vector<Event> events{};
  std::vector<Segment> segments{};
  uint64_t free_at_refusal = 0;
};

// One process at its own peak.
struct Profile {
  int64_t pid = 0;
  std::string host;
  uint64_t unattributed = 0;  // The part of its host peak that has no stack, such as code.
  std::vector<ProfileFrame> frames;
  std::vector<Allocation> allocations;  // Largest at the peak first.
  std::vector<DeviceTrace> traces{};
};

struct Views {
  std::vector<CopyFlow> flows;  // One for each finding; empty but for second copies.
  std::vector<Collections> collections;
  std::vector<Profile> profiles;          // Of the largest processes, with small stacks folded.
  std::set<std::string> missing_modules;  // Their frames are bare addresses.
};

// `report` is that of the same run.
Views BuildViews(Run& run, const Report& report);

}  // namespace whoholds::analysis
