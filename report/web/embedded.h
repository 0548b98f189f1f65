// Text that the build puts into the command.
#pragma once

#include <string_view>

namespace whoholds::report {

// "whoholds 1.2.3". Both reports carry it near their start.
std::string_view Generator();

// The bundles of report/web/.
std::string_view StyleSheet();
std::string_view Script();
// Of Script(), in hexadecimal.
std::string_view ScriptSha256();

}  // namespace whoholds::report
