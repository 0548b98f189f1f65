// What a detector is, and how those of detectors/registry.h are run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "analysis/run/run.h"
#include "analysis/run/trees.h"

namespace whoholds::analysis {

// The blocks that are in a finding already, so that none counts twice.
using Claimed = std::set<std::pair<const Recording*, recording::BlockId>>;

// What a detector is asked to judge.
struct Inquiry {
  Run& run;
  const Trees& trees;
  std::span<const Recording* const>
      images;  // Of one rank or host, in the order in which they began.
  uint64_t min_finding = 0;
  Claimed claimed;
  // Those of the findings so far, other than copies, with the most bytes that one of them claims.
  std::map<Burden::Stacks::value_type, uint64_t> claimed_stacks;

  // These narrow a question that a running program, or --warn, puts to a single detector.
  std::optional<ProgramTime> check;  // Only the check of a scope that began at this time.
  bool only_collected = false;       // Only the garbage that a collection has freed.

  bool IsLargeEnough(uint64_t bytes) const { return bytes >= std::max<uint64_t>(min_finding, 1); }
};

// It sets each finding's cause, and the registry adds the kind.
using FindFunction = std::vector<Finding>(Inquiry& inquiry);

#define WHOHOLDS_DECLARE(name, ...) \
  namespace name {                  \
  FindFunction Find;                \
  }
WHOHOLDS_DETECTORS(WHOHOLDS_DECLARE)
#undef WHOHOLDS_DECLARE

struct Detector {
  enum class Scope : uint8_t { kRank, kHost };

  const char* name;
  Kind kind;
  Scope scope;
  FindFunction* find;
  std::vector<Cause> causes;
};

// The rows of the registry.
const std::vector<Detector>& Detectors();

// The findings of all detectors, largest first. A fault that several ranks have is reported once.
std::vector<Finding> Detect(Run& run, uint64_t min_finding);

// The findings of one detector of the registry.
std::vector<Finding> DetectWith(FindFunction* find, Inquiry& inquiry);

}  // namespace whoholds::analysis
