// The clock, and who this process is. Nothing here changes errno or is a cancellation point.
#pragma once

#include <cstdint>
#include <string>

namespace whoholds::platform {

using Nanoseconds = uint64_t;
inline constexpr Nanoseconds kMillisecond = 1'000'000;
inline constexpr Nanoseconds kSecond = 1000 * kMillisecond;

// Monotonic, and the same for all processes of a machine.
Nanoseconds Now();

int64_t ProcessId();
int64_t ParentProcessId();
int64_t ThreadId();
std::string HostName();
std::string WorkingDirectory();

// Writes one line to standard error.
void Complain(const std::string& message);

}  // namespace whoholds::platform
