// What /proc says of this process. Each of these opens a descriptor for a moment.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "platform/linux/smaps.h"

namespace whoholds::platform {

// The calling thread's status file, which the list of groups can make nearly a megabyte long. Only
// the start of each line is kept. It uses no heap, and no system call but openat, read and close.
class ThreadStatus {
 public:
  ThreadStatus();

  bool empty() const { return length_ == 0; }
  uint64_t file_size() const { return file_size_; }
  std::optional<uint64_t> Field(std::string_view name, int base = 10) const;

 private:
  std::array<char, kSmallestPage> text_;
  size_t length_ = 0;
  uint64_t file_size_ = 0;
};

// The others are for inside RunExclusive.

std::string ReadWhole(const char* path);

// Sorted, and valid until the next call. They are read again only if the process's size or its
// resident size has changed, and then `extra_calls` grows by the cost of that.
std::span<const MappingCounts> CountByMapping(uint64_t& extra_calls);

}  // namespace whoholds::platform
