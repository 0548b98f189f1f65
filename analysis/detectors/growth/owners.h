// Who holds what grew, as far as snapshots and censuses show it.

#pragma once

#include <optional>
#include <string>

#include "analysis/detectors/growth/course.h"

namespace whoholds::analysis {

struct Owner {
  std::string path;
  std::string items;         // What is piling up: "Tensor f32[2048, 16]", "dict".
  std::string resettable;    // The path up to a library's object that has reset().
  bool is_rightful = false;  // A model, or a result that a call is still building.
  bool is_rebuilt = false;   // One buffer, which is copied into a larger one each time.
  bool is_from_file = false;
  bool is_one_of_several = false;  // Dropping its variable would free nothing.
  bool can_be_queue = true;  // Most of it is in one place, which is not one worker thread's own.
  uint64_t count = 0;
  uint64_t bytes = 0;              // Of small objects, that it gained.
  recording::StackId container{};  // Where the table of its items last grew, if that is a block.

  std::string Variable() const { return path.substr(0, path.find(" -> ")); }
};

using ProgramPeriod = recording::Period<ProgramTime>;

std::optional<Owner> OwnerOfBlocks(Run& run, const Recording& image, recording::StackId stack,
                                   ProgramPeriod growth);
// The containers that gained small objects, the largest gain first.
std::vector<Owner> OwnersOfObjects(Run& run, const Recording& image, ProgramPeriod growth,
                                   uint64_t bytes);

// "str, dict": for objects that have no owner, as they were last sampled while they grew.
std::string TypesOfObjects(const Recording& image, ProgramPeriod growth);

}  // namespace whoholds::analysis
