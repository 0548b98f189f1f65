// The closed sets of values in a report, and their names in report.json.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "analysis/detectors/registry.h"
#include "recording/format/account_format.h"
#include "recording/format/device_format.h"
#include "recording/format/format.h"
#include "recording/format/holder_format.h"

namespace whoholds::analysis {

using recording::Detail;
using recording::Ending;
using recording::Memory;
using recording::Moment;
using recording::Sort;

// Each NamesOf lists its enum's names in the order of the enumerators.
constexpr auto NamesOf(Memory /*tag*/) {
  return std::array{"private", "file", "shared", "pinned", "device"};
}
constexpr auto NamesOf(Ending /*tag*/) { return std::array{"unknown", "exit", "exec", "stopped"}; }
constexpr auto NamesOf(Moment /*tag*/) {
  return std::array{"growth", "plateau", "rest", "teardown"};
}
constexpr auto NamesOf(Sort /*tag*/) {
  return std::array{"blocks", "objects", "small_blocks", "freed",  "pool",
                    "file",   "runtime", "whoholds",     "unknown"};
}
constexpr auto NamesOf(Detail /*tag*/) {
  return std::array{"",        "glibc",  "pymalloc",  "stacks", "inherited",
                    "earlier", "graphs", "pluggable", "driver", "other programs"};
}
constexpr auto NamesOf(recording::DeviceKind /*tag*/) {
  return std::array{"plain", "pitched",  "managed", "pooled",     "virtual", "array",
                    "graph", "unplaced", "pinned",  "registered", "imported"};
}

enum class Kind : uint8_t {
  kSecondCopy,
  kCycle,
  kRetained,
  kOversizedView,
  kForkCopy,
  kStaleGraph,
  kLeak,
  kUnused,
  kUnreleased,
};
constexpr auto NamesOf(Kind /*tag*/) {
  return std::array{"second_copy", "cycle", "retained", "oversized_view", "fork_copy",
                    "stale_graph", "leak",  "unused",   "unreleased"};
}

// What exactly is wrong. Two findings with one cause have one fix.
#define WHOHOLDS_CAUSES_OF(name, kind, scope, ...) __VA_ARGS__,
enum class Cause : uint8_t { WHOHOLDS_DETECTORS(WHOHOLDS_CAUSES_OF) };
#undef WHOHOLDS_CAUSES_OF

enum class Level : uint8_t { kSuspected, kConfirmed };
constexpr auto NamesOf(Level /*tag*/) { return std::array{"suspected", "confirmed"}; }
constexpr Level ConfirmedIf(bool is_sure) {
  return is_sure ? Level::kConfirmed : Level::kSuspected;
}

// What happened on a line.
enum class SiteRole : uint8_t {
  kNone,
  kAllocated,
  kCopy,
  kOriginal,
  kCaptured,
  kFreed,
  kLaunched,
  kNamed,
  kForked,
  kReceived,
  kPeak,
  kLastUse,
  kPinning,
};
constexpr auto NamesOf(SiteRole /*tag*/) {
  return std::array{"",      "allocated", "copy",     "original", "captured", "freed",  "launched",
                    "named", "forked",    "received", "peak",     "last use", "pinning"};
}

// What memory is for.
enum class HolderRole : uint8_t {
  kNone,
  kWeights,
  kBuffers,
  kGradients,
  kOptimizerState,
  kSavedForBackward,
  kUnreachable,
  kWorkspace,  // A library's scratch space.
  kPool,       // A library hands it out itself.
  kTemporaries,
  kBatch,
};
constexpr auto NamesOf(HolderRole /*tag*/) {
  return std::array{"",
                    "weights",
                    "buffers",
                    "gradients",
                    "optimizer state",
                    "saved for backward",
                    "unreachable",
                    "workspace",
                    "pool",
                    "temporaries",
                    "batch"};
}

// How a file's bytes came into memory.
enum class Access : uint8_t { kViewed, kCopied, kViewedAndCopied, kStreamed };
constexpr auto NamesOf(Access /*tag*/) {
  return std::array{"viewed", "copied", "viewed and copied", "streamed"};
}

// What became of a process whose recording has no end. One that is unseen may still run.
enum class ProcessState : uint8_t { kUnseen, kKilled, kOomKilled };
constexpr auto NamesOf(ProcessState /*tag*/) {
  return std::array{"unseen", "killed", "oom_killed"};
}

// The findings that a blind spot can hide: all, second copies, or those that rest on holders.
enum class Hidden : uint8_t { kEverything, kCopies, kHolders, kFindings };
constexpr auto NamesOf(Hidden /*tag*/) {
  return std::array{"everything", "copies", "holders", "findings"};
}

// What became of a finding between two runs.
enum class Status : uint8_t { kNew, kGrown, kFixed, kShrunk, kUnchanged };
constexpr auto NamesOf(Status /*tag*/) {
  return std::array{"new", "grown", "fixed", "shrunk", "unchanged"};
}

// A damaged recording may hold any value, which then gets the first name.
template <typename Enum>
constexpr const char* NameOf(Enum value) {
  constexpr auto kNames = NamesOf(Enum{});
  const auto index = static_cast<size_t>(value);
  return kNames[index < kNames.size() ? index : 0];
}

template <typename Enum>
constexpr std::optional<Enum> Named(std::string_view name) {
  constexpr auto kNames = NamesOf(Enum{});
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace whoholds::analysis
