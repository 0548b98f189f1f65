// What the command needs of the OS, beside files and other processes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "recording/format/time.h"

namespace whoholds::cli {

// From now on the standard streams carry bytes unchanged, and a terminal takes them for UTF-8.
void PrepareStreams();
bool OutputIsTerminal();

// A file size limit then gives an error to report, not a death.
void SurviveFileSizeLimit();

absl::StatusOr<std::filesystem::path> OwnExecutable();

// As the shim spells it in the names of recordings.
std::string HostName();

recording::MachineTime MonotonicNow();
// The processor time that this thread has used, or failing that a clock which is never slower.
uint64_t ThreadTime();

// The signals that the launcher passes on must all reach its first thread.
std::thread StartThreadWithoutSignals(std::function<void()> work);

// Both give null for what is not there.
void* OpenNvmlLibrary();
void* FindFunction(void* library, const char* name);

// Runs a command to its end, without input or WHOHOLDS_* variables, and with its output in `log`.
// Returns its exit status; a death by a signal is an error.
absl::StatusOr<int64_t> RunLogged(std::vector<std::string> command,
                                  const std::filesystem::path& log);

}  // namespace whoholds::cli
