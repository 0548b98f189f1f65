// The many small objects that one container leads to, as an interpreter's hook finds them.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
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
  bool cut_short = false;    // It has more objects than were counted.
  bool is_librarys = false;  // Only a library's global leads to it.
  uint64_t data_bytes = 0;   // The part of `bytes` that is the data of arrays and tensors.
  std::vector<std::pair<std::string, uint64_t>> types{};  // The main ones, with their bytes.
};

struct CensusRequest {
  // Whether some items of a long container may stand for the others. `pages` then lacks theirs.
  bool may_sample = false;
  // Libraries' globals are gone through too if the user's objects add up to less than this.
  uint64_t expected_bytes = 0;
};

// Walks the objects and counts them as the task's work, for as long as the task may go on.
using FindGroups = absl::FunctionRef<std::vector<ObjectGroup>(Task&, const CensusRequest&)>;

}  // namespace whoholds::tracker
