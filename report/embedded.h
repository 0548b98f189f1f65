// Text that the build puts into the command.
#pragma once

#include <string_view>

namespace whoholds::report {

// "whoholds 1.2.3". Both reports carry it near their start.
std::string_view Generator();

// web/report.css
std::string_view StyleSheet();

}  // namespace whoholds::report
