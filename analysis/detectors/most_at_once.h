// Of parts that each last for a while, those that are alive when they add up to the most.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <tuple>
#include <vector>

namespace whoholds::analysis {

// Largest first. A part lasts from `overlap.begin` to `overlap.end`.
template <typename Part, typename Bytes>
std::vector<Part> MostAtOnce(const std::vector<Part>& parts, Bytes bytes_of) {
  std::map<std::pair<uint64_t, bool>, uint64_t> changes;  // At one time, beginnings come first.
  for (const Part& part : parts) {
    changes[{part.overlap.begin, false}] += std::invoke(bytes_of, part);
    changes[{part.overlap.end, true}] -= std::invoke(bytes_of, part);
  }
  uint64_t bytes = 0;
  uint64_t most = 0;
  uint64_t moment = 0;
  for (const auto& [when, change] : changes) {
    bytes += change;
    if (bytes > most) std::tie(most, moment) = std::pair(bytes, when.first);
  }
  std::vector<Part> best;
  std::ranges::copy_if(parts, std::back_inserter(best), [&](const Part& part) {
    return part.overlap.begin <= moment && moment <= part.overlap.end;
  });
  std::ranges::stable_sort(best, std::greater(), bytes_of);
  return best;
}

}  // namespace whoholds::analysis
