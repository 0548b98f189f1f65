// The count of seccomp filters that are known to spare the shim. A filter cannot be read back or
// removed, so a thread that has more than these has one that is unknown.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace whoholds::platform {

// For the hooks: this thread is about to set a filter, by a call that they may not see.
void ExpectFilter();
// They have seen it.
void StopExpectingFilter();
// Before an exec: asks the kernel, by calls that the next program's loader makes too.
void SettleExpectedFilter();
// One more for a harmless filter that is about to be set, and one less if that fails.
void AddVettedFilters(int count);

// The count, as an entry to append to a hand-off. Its length is always the same.
class FiltersEntry {
 public:
  FiltersEntry();
  std::string_view text() const { return {text_.data(), text_.size()}; }

 private:
  std::array<char, 16> text_{};
};

// At a program's start: whether all of its filters are vetted. With the count from a hand-off, it
// makes only calls that the loader has just made. It uses no heap.
bool InheritFilters(std::optional<std::string_view> handoff);

}  // namespace whoholds::platform
