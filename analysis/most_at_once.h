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

// Largest first. A part lasts from the `begin` to the `end` of its period, both included.
template <typename Part, typename Size, typename PeriodOf>
std::vector<Part> MostAtOnce(const std::vector<Part>& parts, Size size_of, PeriodOf period_of) {
  using Time = decltype(std::invoke(period_of, parts[0]).begin);
  std::map<std::pair<Time, bool>, uint64_t> changes;  // At one time, beginnings come first.
  for (const Part& part : parts) {
    const auto period = std::invoke(period_of, part);
    changes[{period.begin, false}] += std::invoke(size_of, part);
    changes[{period.end, true}] -= std::invoke(size_of, part);
  }
  uint64_t total = 0;
  uint64_t most = 0;
  Time moment{};
  for (const auto& [when, change] : changes) {
    total += change;
    if (total > most) std::tie(most, moment) = std::pair(total, when.first);
  }
  std::vector<Part> best;
  std::ranges::copy_if(parts, std::back_inserter(best), [&](const Part& part) {
    const auto period = std::invoke(period_of, part);
    return period.begin <= moment && moment <= period.end;
  });
  std::ranges::stable_sort(best, std::greater(), size_of);
  return best;
}

}  // namespace whoholds::analysis
