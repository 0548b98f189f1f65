// Wraps data in the offline page whose source is report/web/.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace whoholds::report {

// Makes every string in `data` printable. `plain` is what shows where scripts are not allowed.
std::string RenderPage(const std::string& title, nlohmann::ordered_json data,
                       const std::string& plain);

}  // namespace whoholds::report
