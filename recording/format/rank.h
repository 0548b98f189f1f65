// A process's place in a distributed job, from the variables that launchers set.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace whoholds::recording {

struct RankVariables {
  std::string_view rank;
  std::string_view size;
};

// Innermost launcher first: srun may start mpirun, and either may start torchrun.
inline constexpr std::array<RankVariables, 5> kRankVariables = {{
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK", "SLURM_NTASKS"},
    {"SLURM_PROCID", "SLURM_NTASKS"},
}};

struct Rank {
  uint32_t source = 0;  // An index into kRankVariables, plus one. Zero outside a job.
  uint32_t number = 0;
  uint32_t size = 0;  // Zero if the launcher did not say.
  uint32_t reserved = 0;
};

inline std::optional<uint32_t> WholeNumber(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

// `value_of` gives a variable's value, or "".
template <typename ValueOf>
Rank FindRank(ValueOf value_of) {
  // Slurm calls a batch script and salloc's shell task 0 too, but only srun starts numbered steps.
  constexpr uint32_t kFirstSpecialStep = 0xfffffff0;
  const bool is_outside_step =
      !std::string_view(value_of("SLURM_JOB_ID")).empty() &&
      WholeNumber(value_of("SLURM_STEP_ID")).value_or(kFirstSpecialStep) >= kFirstSpecialStep;
  for (uint32_t i = 0; i < kRankVariables.size(); ++i) {
    if (is_outside_step && kRankVariables[i].rank == "SLURM_PROCID") continue;
    if (const auto number = WholeNumber(value_of(kRankVariables[i].rank)))
      return {i + 1, *number, WholeNumber(value_of(kRankVariables[i].size)).value_or(0)};
  }
  return {};
}

}  // namespace whoholds::recording
