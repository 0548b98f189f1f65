// The many small objects that one container leads to, as an interpreter's hook finds them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "recording/format/format.h"
#include "tracker/effort/task.h"

namespace whoholds::tracker {

struct ObjectGroup {
  std::string path;
  uint64_t objects = 0;
  uint64_t bytes = 0;
  std::vector<uint64_t> pages;  // Addresses. No page is in two groups.
  recording::StackId container{};
  bool cut_short = false;  // It has more objects than were counted.
};

// Walks the objects and counts them as the task's work, for as long as the task may go on.
using FindGroups = absl::FunctionRef<std::vector<ObjectGroup>(Task&)>;

}  // namespace whoholds::tracker
