// Small files that the shim reads or writes whole, and the host's variables.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace whoholds::platform {

// The start of one of the kernel's tables, or "". Call inside RunExclusive.
std::string ReadKernelFile(const std::string& path);

// The first 48 bytes of each of the host's variables. Another thread may be changing them, so this
// reads copies. Call inside RunExclusive.
std::vector<std::string> ReadVariables();

// Creates the file whose path is the parts joined. It uses no heap and no lock, for a process whose
// shim has failed. One thread at a time.
void CreateSmallFile(std::span<const std::string_view> path_parts, std::string_view content);

}  // namespace whoholds::platform
