// Raw system calls: no errno, no cancellation point, and no other library's wrapper in between.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <cstdint>
#include <type_traits>
#include <utility>

#include "platform/linux/processor.h"

// The same on every processor. Headers from before Linux 5.9 lack it.
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

namespace whoholds::platform {

template <typename T>
int64_t AsWord(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<int64_t>(value);
  } else if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else {
    return static_cast<int64_t>(value);
  }
}

// Set for the length of AskBeforeFirstCall, until that call comes.
inline constinit thread_local std::add_pointer_t<void()> before_next_call = nullptr;

// Returns the result, or an errno negated.
template <typename... Arguments>
int64_t Syscall(int64_t number, Arguments... arguments) {
  if (before_next_call != nullptr) std::exchange(before_next_call, nullptr)();
  return processor::CallKernel(number, AsWord(arguments)...);
}

// A descriptor for the length of one scope. Use it only inside WithOwnDescriptors.
class Descriptor {
 public:
  Descriptor(const char* path, int flags)
      : number_(Syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600)) {}
  // Takes over the result of a call that makes one.
  explicit Descriptor(int64_t result) : number_(result) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) Syscall(SYS_close, number_);
  }

  int error() const { return number_ < 0 ? static_cast<int>(-number_) : 0; }
  int get() const { return static_cast<int>(number_); }

 private:
  int64_t number_;
};

}  // namespace whoholds::platform
