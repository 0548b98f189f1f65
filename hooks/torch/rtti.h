// Safe reads of C++ objects that other threads may free at any moment: copies of their words, and
// their classes by run-time type information. Call only inside RunExclusive.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "platform/range.h"

namespace whoholds::hooks::torch {

inline bool LooksLikePointer(uint64_t word) {
  return word >= 0x10000 && word < kEndOfUsualAddresses && word % 8 == 0;
}

// While one exists, each page is copied once: a system call for every word would take too long.
class PageCopies {
 public:
  PageCopies();
  PageCopies(const PageCopies&) = delete;
  PageCopies& operator=(const PageCopies&) = delete;
  ~PageCopies();

  // Null if the page cannot be read. Valid until the next call.
  const uint64_t* Get(uint64_t page);

 private:
  struct Copy {
    uint64_t page = 0;
    bool readable = false;
    std::array<uint64_t, kSmallestPage / 8> words;
  };
  static constexpr size_t kCount = 251;

  std::vector<std::unique_ptr<Copy>> copies_;
};

// Words that cannot be read are zero. It needs a PageCopies.
void ReadWords(uint64_t address, std::span<uint64_t> out);

template <size_t kCount>
std::array<uint64_t, kCount> Words(uint64_t address) {
  std::array<uint64_t, kCount> words{};
  ReadWords(address, words);
  return words;
}

struct Class {
  enum Kind : uint8_t {
    kOther,
    kTensor,
    kUndefinedTensor,
    kStorage,
    kNode,
    kAutogradData,
    kPythonHook
  };
  Kind kind = kOther;
  std::string name;  // The last part of it, without template arguments.
};

class Classes {
 public:
  const Class& Of(uint64_t object);

 private:
  absl::node_hash_map<uint64_t, Class> by_vtable_;
  Class none_;
};

}  // namespace whoholds::hooks::torch
