// A snapshot that is to be taken.
#pragma once

#include <optional>

#include "recording/format/effort_format.h"
#include "recording/format/holder_format.h"

namespace whoholds::tracker {

struct SnapshotRequest {
  recording::Moment moment{};
  // Empty if it is not optional: the user asked for it, or memory is about to run out.
  std::optional<recording::Job> job;
  bool whole_heap = false;  // Whatever a walk of the user's objects would show.
  bool is_urgent = false;  // Not optional, but not the user's wish either, so its pause is limited.
  bool at_refusal = false;  // A GPU has just refused a request.
};

}  // namespace whoholds::tracker
