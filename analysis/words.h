// Small helpers for the texts, times and lists of a report.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"

namespace whoholds::analysis {

// "1 tensor", "8 tensors"
inline std::string Counted(uint64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", std::string(noun), count == 1 ? "" : "s");
}

inline double Seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

template <typename T>
void AddOnce(std::vector<T>& list, T item, size_t most) {
  if (list.size() < most && std::ranges::find(list, item) == list.end())
    list.push_back(std::move(item));
}

// Returns how many items went.
template <typename T>
size_t CutTo(std::vector<T>& list, size_t most) {
  const size_t all = list.size();
  if (all > most) list.resize(most);
  return all - list.size();
}

}  // namespace whoholds::analysis
