// Checkpoints' headers, which are read inside the watched process.

#include <algorithm>

#include "tests/fuzz/fuzz.h"
#include "tracker/blocks/checkpoint_header.h"

namespace whoholds::fuzz {

void Try(std::string_view input) {
  // The second is the start of a file that was cut after its size was taken.
  for (const uint64_t size : {uint64_t{input.size()}, 64 * kGiB}) {
    const tracker::CheckpointHeader header =
        tracker::ReadCheckpointHeader("model", size, [&](uint64_t at, std::span<char> out) {
          return at < input.size() ? input.copy(out.data(), out.size(), at) : 0;
        });
    Require(std::ranges::is_sorted(header.tensors, {},
                                   [](const auto& tensor) { return tensor.range.begin; }));
    for (const auto& [range, label] : header.tensors)
      Require(!range.empty() && range.end <= size && label.size() < 512);
  }
}

}  // namespace whoholds::fuzz
