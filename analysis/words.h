// Small pieces of the text of findings.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "recording/format/format.h"

namespace whoholds::analysis {

inline std::string NameOf(recording::Memory memory) {
  constexpr std::array kNames = {"private", "file", "shared", "pinned", "device"};
  const auto index = static_cast<size_t>(memory);
  return kNames[index < kNames.size() ? index : 0];
}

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

}  // namespace whoholds::analysis
