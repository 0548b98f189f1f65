#include "report/typed_names.h"

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace whoholds::report {

std::string VariableOf(const std::string& path) {
  const std::string root = path.substr(0, path.find(" -> "));
  const bool is_variable = root.starts_with("global ") || absl::StrContains(root, "() local ");
  return is_variable ? root.substr(root.rfind(' ') + 1) : "";
}

std::string ExpressionOf(const std::string& path) {
  const std::vector<std::string> steps = absl::StrSplit(path, " -> ");
  std::string text = VariableOf(path);
  if (text.empty() && !absl::StrContains(steps[0], ' ')) text = steps[0];
  for (const std::string& step : std::span(steps).subspan(1)) {
    const bool is_attribute = step.starts_with('.') && !absl::StrContains(step, ' ');
    const bool is_item = step.starts_with('[') && step.ends_with(']');
    if (text.empty() || !(is_attribute || is_item)) break;
    text += step.starts_with("[<") ? "[...]" : step;
  }
  return text;
}

std::string ContainerOf(const std::string& path) {
  const std::string text = ExpressionOf(path);
  return text.substr(0, text.find('['));
}

}  // namespace whoholds::report
