// The phrases that the summary and the page share. They are not yet escaped for either.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/diff/comparison.h"
#include "analysis/model.h"

namespace whoholds::report {

using analysis::NameOf;

// "file", or "disk" for the file itself.
const char* NameOfStage(const std::optional<analysis::Memory>& memory);

// "512 B", "64.0 MiB", "310 MiB"
std::string FormatBytes(uint64_t bytes);

// "+64.0 MiB", "0"
std::string Signed(int64_t bytes);

// "1 finding", "2 findings"
std::string Count(uint64_t count, const std::string& noun);

// "17.9 GiB = 9.1 private + 8.8 file-backed (reclaimable)"
std::string DescribePeak(const analysis::Peak& peak);

// "no findings", "2 findings, 1 suppressed"
std::string DescribeFindingCount(uint64_t findings, uint64_t suppressed);

// "second copy"
std::string DescribeKind(const analysis::Finding& finding);

// "412 tensors, for 41 s, at the peak"
std::string DescribeCircumstances(const analysis::Finding& finding);

// "main() local history, which frees 64.0 MiB"; empty if no one reference is to blame.
std::string DescribeCut(const analysis::Finding& finding);

// "peak 559 -> 353 MiB, then set by fit.py:14"; empty for a finding that was not weighed.
std::string DescribeSaving(const analysis::Finding& finding);
// For each of its holders, "copy" or "original", or empty if it leads to no side of a copy.
std::vector<std::string> HeldSides(const analysis::Finding& finding);

// "exit status 3", "signal 9 (Killed)"
std::string DescribeExit(const analysis::Exit& exit);

// "loader.py:47"; the function if no line is known.
std::string DescribePlace(const analysis::Site& site);

// As a shell would need it typed.
std::string DescribeCommand(std::span<const std::string> command);

std::string BaseName(const std::string& path);

// Names each file by as much of its path as tells it from the others: "base/model.safetensors".
class FileNames {
 public:
  explicit FileNames(std::span<const analysis::Paired<analysis::FileUse>> files);
  explicit FileNames(std::span<const analysis::Finding> findings,
                     std::span<const analysis::FileUse> files = {});

  std::string Of(const std::string& path) const;

 private:
  std::vector<std::string> paths_;
};

}  // namespace whoholds::report
