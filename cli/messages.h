// The command's own messages on standard error: one line each, whatever bytes they quote.
#pragma once

#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"

namespace whoholds::cli {

void LogError(std::string_view message);
void LogWarning(std::string_view message);
// Silent until --verbose turns it on.
void LogDetail(std::string_view message);
void ShowDetails(bool shown);

// Logs the error and returns the exit status for whoholds' own failures.
int Fail(const absl::Status& status);

// "`action`: No space left on device"
absl::Status SystemError(int error_number, const std::string& action);
absl::Status SystemError(std::error_code error, const std::string& action);

}  // namespace whoholds::cli
