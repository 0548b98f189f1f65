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

// Innermost launcher first: srun may start mpirun, and either may start torchrun. The last is for
// a program that starts its own ranks, as Lightning does. That gives a number only within a host.
inline constexpr std::array<RankVariables, 6> kRankVariables = {{
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK", "SLURM_NTASKS"},
    {"SLURM_PROCID", "SLURM_NTASKS"},
    {"LOCAL_RANK", "WORLD_SIZE"},
}};
inline constexpr uint32_t kLocalRanks = kRankVariables.size();

struct Rank {
  uint32_t source = 0;  // An index into kRankVariables, plus one. Zero outside a job.
  uint32_t number = 0;
  uint32_t size = 0;  // Zero if the launcher did not say.
  uint32_t node = 0;  // The number of its host, if the source is kLocalRanks.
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
  const auto read = [&](uint32_t source) {
    const RankVariables& names = kRankVariables[source - 1];
    const auto number = WholeNumber(value_of(names.rank));
    if (!number || (is_outside_step && names.rank == "SLURM_PROCID")) return Rank{};
    return Rank{source, *number, WholeNumber(value_of(names.size)).value_or(0)};
  };
  Rank found;
  for (uint32_t source = 1; source < kLocalRanks && found.source == 0; ++source)
    found = read(source);
  // Slurm's or MPI's job of one task may only be the shell in which the program starts its own.
  Rank local = read(kLocalRanks);
  local.node = WholeNumber(value_of("NODE_RANK")).value_or(0);
  const bool is_only_shell = found.source > 1 && found.size == 1;
  return local.source != 0 && (found.source == 0 || is_only_shell) ? local : found;
}

}  // namespace whoholds::recording
