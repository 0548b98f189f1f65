// What kind of program a file is.
#pragma once

#include <string>

namespace whoholds::cli {

bool IsBatchFile(const std::string& path);

// Why an x86-64 library cannot load into it, as in "it is a 32-bit program", or "".
std::string DescribeForeignProgram(const std::string& path);

}  // namespace whoholds::cli
