// The clock, and who this process is. Nothing here changes errno or is a cancellation point.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace whoholds::platform {

using Nanoseconds = uint64_t;
inline constexpr Nanoseconds kMillisecond = 1'000'000;
inline constexpr Nanoseconds kSecond = 1000 * kMillisecond;

// Monotonic, and the same for all processes of a machine.
Nanoseconds Now();
// How long all threads of this process have run.
Nanoseconds ProcessorTime();

// Since 1970, as the times of files are.
Nanoseconds TimeOfDay();
// When this process was made, to within a tick of the system's clock. Call inside RunExclusive.
Nanoseconds TimeOfDayAtStart();

// Bytes that the system chose at random for this program, or zeros. They must not get out.
std::array<uint64_t, 2> RandomSeed();

int64_t ProcessId();
int64_t ParentProcessId();
int64_t ThreadId();
std::string HostName();
std::string WorkingDirectory();

// Writes one line to standard error.
void Complain(const std::string& message);

}  // namespace whoholds::platform
