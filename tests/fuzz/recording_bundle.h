// The input of the recording's fuzzer: the files of one run, each cut to its committed length and
// followed by the next.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "recording/format/format.h"

namespace whoholds::fuzz {

template <typename T>
T Peek(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

inline std::vector<std::string_view> FilesOf(std::string_view bundle) {
  constexpr size_t kMostFiles = 12;
  std::vector<std::string_view> files;
  while (!bundle.empty() && files.size() < kMostFiles) {
    const size_t size =
        std::max<size_t>(Peek<recording::Header>(bundle).committed, sizeof(recording::Header));
    files.push_back(bundle.substr(0, size));
    bundle.remove_prefix(files.back().size());
  }
  return files;
}

}  // namespace whoholds::fuzz
